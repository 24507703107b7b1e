//! A limit on the time that libpq may take to connect to another server.

use std::env;
use std::time::Duration;

/// libpq reads this for a connection that has no `connect_timeout` of its own.
const VARIABLE: &str = "PGCONNECT_TIMEOUT";

struct Unset;

impl Drop for Unset {
    fn drop(&mut self) {
        // SAFETY: a backend has one thread.
        unsafe { env::remove_var(VARIABLE) }
    }
}

/// Runs `work` with that limit, unless the server was started with one.
pub fn within<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    if env::var_os(VARIABLE).is_some() {
        return work();
    }
    // SAFETY: a backend has one thread.
    unsafe { env::set_var(VARIABLE, limit.as_secs().to_string()) };
    let _unset = Unset;
    work()
}
