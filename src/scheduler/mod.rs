//! One background worker in each database decides what is due, and a small pool runs it.

mod planner;
mod pool;
mod start;

pub use planner::run_scheduler;
pub use pool::run_worker;
pub use start::{announce, ensure_running, ensure_running_soon, init, run_launcher};

/// A worker gives way long before `deadlock_timeout`, so that a user's statement is not the one to fail.
const SETTINGS: [(&str, &str); 5] = [
    ("lock_timeout", "50ms"),
    ("statement_timeout", "0"),
    ("search_path", "pg_catalog, pg_temp"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
];
