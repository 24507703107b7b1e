//! The pace of the scheduler, and the settings under which its processes run.

pub use crate::pg::worker::{GIVE_WAY, SETTINGS};

use std::time::Duration;

/// The longest that a new table or task, or a `DROP DATABASE`, goes unnoticed.
pub const TICK: Duration = Duration::from_millis(100);
