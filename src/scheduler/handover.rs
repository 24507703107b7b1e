//! Notices that freshet was updated.
//!
//! A process keeps the library that it loaded. So when the version of the extension changes, or a worker turns out to
//! have another library, the scheduler leaves and a new one starts.

use crate::catalog::version;
use crate::error::Error;
use crate::pg::ffi::error;
use crate::pg::worker;

/// The error, if this process's library is not of the version that the database has.
pub fn mismatch() -> Option<Error> {
    worker::transaction(|| Ok(version::check().err())).unwrap_or_default()
}

/// What a scheduler found when it started.
pub struct VersionCheck {
    mismatch: Option<Error>,
}

impl VersionCheck {
    pub fn at_start() -> Self {
        let mismatch = mismatch();
        if let Some(cause) = mismatch.clone() {
            let report = cause.report();
            let hint = report.hint.unwrap_or_default();
            error::warn(format!("freshet's scheduler is waiting: {}", report.message), &hint);
        }
        Self { mismatch }
    }

    /// Whether the scheduler must do nothing until the versions match.
    pub fn must_wait(&self) -> bool {
        self.mismatch.is_some()
    }

    pub fn has_changed(&self) -> bool {
        self.mismatch != mismatch()
    }
}
