//! Slowly changing dimensions: three builders, and the functions that read what they build.

mod column_names;
mod columns;
mod dimension;
mod expression;
mod history;
mod inspect;
mod interference;
#[allow(unsafe_code)]
mod raw;
mod scale;
pub mod snapshot;
mod source;
mod surrogate;
mod type2;
mod versions;

pub use column_names::ColumnNames;
pub use dimension::{Dimension, create_dimension};
pub use history::{History, create_history, record_pending};
pub use inspect::{as_of_query, check_history};
pub use surrogate::surrogate_key;

use crate::catalog::definitions::TableKind;
use crate::refresh;

pub fn init() {
    refresh::register(TableKind::Snapshot, &snapshot::SnapshotMaintainer);
    refresh::register(TableKind::History, &history::HistoryMaintainer);
}
