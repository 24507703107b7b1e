//! The size of a source's change log.

use crate::capture::Log;
use crate::catalog::readers;
use crate::catalog::visibility::is_visible;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};

pub struct LogStatus {
    /// How many changes the log holds, read or not.
    pub changes: i64,
    pub bytes: i64,
    /// The reader that is furthest behind.
    pub slowest_reader: Option<Relation>,
}

/// Gives `None` if the source has no log with a reader, or if the current role may not see the source's state.
pub fn log_status(source: Relation) -> Result<Option<LogStatus>> {
    let Some(log) = Log::of(source)? else { return Ok(None) };
    if !is_visible(source) || !readers::has_reader(log.id)? {
        return Ok(None);
    }
    log.read_if_exists(|| {
        Ok(LogStatus {
            changes: snapshot::with(SnapshotKind::Latest, || log.size())?,
            bytes: log.table()?.bytes(),
            slowest_reader: log.slowest_reader()?,
        })
    })
}
