//! Whether this library is the one that the database's catalog was made for.
//!
//! The two differ between installing a release and `ALTER EXTENSION freshet UPDATE`, and afterwards in a process that
//! has loaded the old library. Only capture goes on then, since what it reads is the same in every release.

use crate::error::{Error, Result};
use crate::pg::relation::extension;

const LIBRARY: &str = env!("CARGO_PKG_VERSION");

pub fn check() -> Result<()> {
    match extension::version() {
        Some(installed) if installed != LIBRARY => Err(Error::VersionMismatch { library: LIBRARY, installed }),
        _ => Ok(()),
    }
}
