//! The numbers of the formats in which this release stores things. `docs/design/formats.md` describes each format.
//!
//! The catalog's check constraints refuse a dump whose logs or options have a higher number. State of any other
//! number is computed again.

use super::statements::update;
use crate::error::Result;

/// A log's table and the batches in it.
pub const LOG: i32 = 1;

/// The options of a snapshot, a history or a dimension.
pub const OPTIONS: i32 = 1;

/// A dynamic table's stores, and the indexes by which its rows are found.
pub const STATE: i32 = 1;

/// Gives restored logs this release's format. This runs after each command of a restore, and takes a log of 0.1.0 to
/// be complete once it has its primary key.
pub fn migrate_restored_logs() -> Result<()> {
    update("SELECT freshet.migrate_logs()", &[])
}
