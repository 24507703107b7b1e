//! Slowly changing dimensions: three builders of tables of versions, and the functions that read such tables.
//! `docs/design/versions.md` explains the three.
//!
//! | Where | What |
//! |---|---|
//! | `snapshot/`, `history/`, `dimension/` | the builders |
//! | `as_of.rs`, `check.rs` | `freshet.as_of` and `freshet.check_history` |
//! | `source.rs`, `expression.rs`, `column_names.rs` | the arguments that the builders share |
//! | `columns.rs`, `own_key.rs`, `interference.rs` | keeping a table that has a past whole |
//! | `type2.rs` | the added columns of histories and dimensions |
//! | `surrogate.rs`, `key_part.rs`, `labels.rs`, `stored_keys.rs` | their surrogate keys |
//! | `version_index.rs`, `long_keys.rs` | the index on a table's key |

mod as_of;
mod check;
mod column_names;
mod columns;
pub mod dimension;
mod expression;
pub mod history;
mod interference;
mod key_part;
mod labels;
mod long_keys;
mod own_key;
mod scale;
pub mod snapshot;
mod source;
mod stored_keys;
mod surrogate;
mod type2;
mod version_index;

pub use as_of::as_of_query;
pub use check::check_history;
pub use column_names::ColumnNames;
pub use dimension::NewDimension;
pub use history::{NewHistory, record_pending};
pub use labels::follow_label;
pub use long_keys::with_room_for_long_keys;
pub use own_key::check_own_key;
pub use surrogate::surrogate_key;
