//! A stream's state and backlog, without waiting for its log.

use crate::capture::Log;
use crate::catalog::readers;
use crate::catalog::visibility::is_visible;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::stream::{self, Status};

#[derive(Default)]
pub struct StreamStatus {
    pub status: Status,
    pub has_data: Option<bool>,
}

/// Tells nothing while DDL has locked the log, or if the current role may not see the stream.
pub fn stream_status(view: Relation) -> Result<StreamStatus> {
    if !is_visible(view) {
        return Ok(StreamStatus::default());
    }
    let read = || {
        let mut status = stream::status(view)?;
        let has_data = stream::has_logged_data(view)?;
        if has_data.is_none() {
            // The stream may have rows that no log shows.
            status.pending_changes = status.pending_changes.filter(|&changes| changes > 0);
        }
        Ok(StreamStatus { status, has_data })
    };
    match readers::subscriptions_of(view)?.pop().map(|subscription| Log::from(subscription.log)) {
        Some(log) if log.table().is_ok() => Ok(log.read_unless_locked(read)?.unwrap_or_default()),
        _ => read(),
    }
}
