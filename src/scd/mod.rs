//! Slowly changing dimensions: three builders, and the functions that read what they build.

mod column_names;
mod expression;
pub mod snapshot;
mod source;
mod versions;

pub use column_names::ColumnNames;

use crate::catalog::definitions::TableKind;
use crate::dynamic;

pub fn init() {
    dynamic::register(TableKind::Snapshot, &snapshot::Snapshots);
}
