//! The pace of the scheduler, and the settings under which its processes run.

use std::time::Duration;

/// The longest that a new table or task, or a `DROP DATABASE`, goes unnoticed.
pub const TICK: Duration = Duration::from_millis(100);

/// These override the defaults of the role and of the database.
pub const SETTINGS: [(&str, &str); 6] = [
    ("role", "none"),
    ("statement_timeout", "0"),
    ("transaction_timeout", "0"),
    ("search_path", "pg_catalog, pg_temp"),
    ("default_transaction_isolation", "read committed"),
    ("default_transaction_read_only", "off"),
];

/// Every process but a task's own worker gives up a wait for a lock long before `deadlock_timeout`. So in a deadlock,
/// the user's statement is not the one to fail.
pub const GIVE_WAY: (&str, &str) = ("lock_timeout", "50ms");
