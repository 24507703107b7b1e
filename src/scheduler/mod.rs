//! One background worker in each database decides what is due, and a small pool runs it.

mod handover;
mod job;
mod main_loop;
mod pool;
#[allow(unsafe_code)]
mod raw;
mod start;
mod status_locks;
mod sweep;
mod tables;
mod tasks;
mod upkeep;

pub use job::run_worker;
pub use main_loop::run_scheduler;
pub use start::{ensure_running, ensure_running_soon, init, run_launcher, wake};

use std::time::Duration;

/// The longest that a new table or task, or a `DROP DATABASE`, goes unnoticed.
const TICK: Duration = Duration::from_millis(100);

/// These override the defaults of the role and of the database.
const SETTINGS: [(&str, &str); 6] = [
    ("role", "none"),
    ("statement_timeout", "0"),
    ("transaction_timeout", "0"),
    ("search_path", "pg_catalog, pg_temp"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
];

/// All but a task's own worker give way long before `deadlock_timeout`, so that a user's statement is not
/// the one to fail.
const GIVE_WAY: (&str, &str) = ("lock_timeout", "50ms");
