//! Brings one table up to date with its query. `docs/design/refresh.md` follows a refresh from the call to the write.
//!
//! | Step | Files |
//! |---|---|
//! | What does the query mean now? | `compile.rs`, `renames.rs`, `retyped.rs` |
//! | Do the stored rows still fit? | `install.rs`, `guard.rs`, `storage/`; the result is in `ready.rs` |
//! | Change the table's columns | `reshape.rs`, `column_changes.rs`, `moved_columns.rs`, `refill.rs`, `altering.rs` |
//! | Is there work, and in which mode? | `idle.rs`, `table.rs`, `mode.rs` |
//! | Get the changes from other servers | `shard_use.rs`, `copies.rs`, `pull.rs` |
//! | Write the rows | `write.rs`, `runtime.rs`, `queries.rs`, `row_keys.rs`, `immutable/`, `expectations/` |
//! | Or only work them out, for a live view | `preview.rs` |
//! | Or compare them with the query's | `compare.rs` |
//! | Find unchanged rows | `searches/`, `indexed_lookups.rs` |
//! | As whom? | `session.rs`, `conceal.rs` |

pub mod altering;
mod column_changes;
pub mod compare;
pub mod compile;
mod conceal;
mod copies;
pub mod expectations;
mod guard;
mod idle;
mod immutable;
mod indexed_lookups;
mod install;
mod kind;
mod mode;
mod moved_columns;
mod preview;
mod pull;
mod queries;
mod ready;
pub mod refill;
mod renames;
mod reshape;
mod retyped;
mod row_keys;
mod runtime;
pub mod searches;
mod session;
mod shard_use;
pub mod storage;
mod table;
mod write;

pub use column_changes::{ColumnChange, change_columns};
pub use compile::{Compiled, broken_by_names, compile, parse, refuse_cycle, refuse_foreign_replacements, try_compile};
pub use conceal::{conceal, concealing};
pub use copies::{survey, surveyed};
pub use guard::{checks_corrections, is_guarded, lacks_row_check};
pub use idle::{Idle, is_current_if_logs_are_empty};
pub use immutable::{CorrectionCheck, backfill};
pub use install::{install, rebuild_reason, start_afresh};
pub use kind::{refuse_if_keeps_history, wrong_kind};
pub use mode::reason_for_full;
pub use ready::ReadyTable;
pub use renames::{Renames, bare_expression};
pub use reshape::reshape;
pub use retyped::{compile_as_typed, has_new_meaning, mend_for_new_types};
pub use runtime::{Destination, Input, with_runtime};
pub use session::{as_owner, with_custom_settings};
pub use storage::create_result_store;
pub use table::Request;
