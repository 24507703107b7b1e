//! Histories: every committed state of a table's rows, read from its change log.

mod clashes;
mod define;
mod maintain;
mod queries;
mod record;
mod repair;
mod shape;

pub use define::{History, create_history};
pub use maintain::{HistoryMaintainer, record_pending};
