//! Brings one table up to date with its query. `docs/design/refresh.md` follows a refresh from the call to the write.

pub mod compile;
mod conceal;
mod guard;
mod idle;
mod immutable;
pub mod install;
mod kind;
mod renames;
pub mod reshape;
mod row_keys;
mod runtime;
pub mod session;
pub mod storage;
pub mod table;

pub use compile::{Compiled, broken_by_names, compile, parse, refuse_cycle, refuse_foreign_replacements, try_compile};
pub use conceal::{conceal, concealing};
pub use guard::is_guarded;
pub use idle::{Idle, is_current_if_logs_are_empty};
pub use install::{ReadyTable, install, rebuild_reason, start_afresh};
pub use kind::{refuse_if_keeps_history, wrong_kind};
pub use renames::{Renames, bare_expression};
pub use runtime::as_owner;
pub use storage::create_result_store;
pub use table::{Mismatch, Request};
