//! A process keeps the library that it loaded, so a scheduler hands over to a new one when freshet is updated.

use crate::catalog::version;
use crate::error::Error;
use crate::pg::ffi::error;
use crate::pg::worker;

/// What a worker answers in place of doing its job, if its library does not match.
pub const MISMATCHED: u32 = u32::MAX;

pub fn mismatch() -> Option<Error> {
    worker::transaction(|| Ok(version::check().err())).ok().flatten()
}

/// The mismatch, if any, that a scheduler found when it started.
pub struct VersionCheck(Option<Error>);

impl VersionCheck {
    pub fn at_start() -> Self {
        let found = mismatch();
        if let Some(report) = found.clone().map(Error::report) {
            error::warn(
                format!("freshet's scheduler is waiting: {}", report.message),
                &report.hint.unwrap_or_default(),
            );
        }
        Self(found)
    }

    pub fn must_wait(&self) -> bool {
        self.0.is_some()
    }

    pub fn still_holds(&self) -> bool {
        self.0 == mismatch()
    }
}
