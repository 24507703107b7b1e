//! Histories: every committed state of a table's rows, read from its change log.

mod clashes;
mod define;
mod keeper;
mod queries;
mod record;
mod repair;
mod shape;

pub use define::{History, create_history};
pub use keeper::{HistoryKeeper, record_pending};
