//! What a background worker does: it connects, runs transactions, sleeps between them, and ends.

use super::launch::split_argument;
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::settings::setting;
use crate::pg::ffi::error::catch;
use crate::pg::ffi::{compat, text};
use crate::pg::transaction::lock;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum};
use std::ffi::c_int;
use std::time::Duration;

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

/// What a worker's entry point is called with.
pub type Argument = Datum;

/// The role that this worker was launched with. `None` for a superuser's worker, and for a process that is no worker.
pub fn role() -> Option<Role> {
    // SAFETY: the entry is null or this worker's own, in which the launch has put the OID.
    let oid = unsafe { pg_sys::MyBgworkerEntry.as_ref()?.bgw_extra.as_ptr().cast::<u32>().read_unaligned() };
    if oid == 0 { None } else { Some(Role(oid.into())) }
}

pub fn is_worker() -> bool {
    // SAFETY: a backend has one thread.
    unsafe { !pg_sys::MyBgworkerEntry.is_null() }
}

/// Connects a new worker, and gives the argument that it was launched with. A setting that this version of PostgreSQL
/// lacks is left out.
pub fn start(main_argument: Argument, settings: &[(&str, &str)]) -> u32 {
    let (database, argument) = split_argument(main_argument);
    let user = role().map_or(pg_sys::InvalidOid, |role| role.0);
    // SAFETY: a worker calls this once, before anything else. The handlers are PostgreSQL's own.
    unsafe {
        compat::pqsignal(pg_sys::SIGTERM as i32, compat::die);
        compat::pqsignal(pg_sys::SIGHUP as i32, compat::SignalHandlerForConfigReload);
        // Until now SIGHUP was ignored, so a reload may have been missed.
        pg_sys::ConfigReloadPending = 1;
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database, user, 0);
    }
    for (name, value) in settings {
        if setting(name).is_some() {
            override_setting(name, value);
        }
    }
    argument
}

/// Sets what `ALTER DATABASE ... SET` would have, had it come before this process started. A bad value is a warning.
pub fn set_as_database_default(name: &str, value: &str) {
    use pg_sys::{GucContext::PGC_SUSET, GucSource::PGC_S_DATABASE_USER};
    // SAFETY: the name and the value are C strings.
    unsafe { pg_sys::SetConfigOption(text::palloc(name), text::palloc(value), PGC_SUSET, PGC_S_DATABASE_USER) }
}

/// Sets a value for the rest of the worker's life. `SET` can change it, and `RESET` brings it back.
pub fn override_setting(name: &str, value: &str) {
    use pg_sys::{GucContext::PGC_SUSET, GucSource::PGC_S_OVERRIDE};
    // SAFETY: the name and the value are C strings.
    unsafe { pg_sys::SetConfigOption(text::palloc(name), text::palloc(value), PGC_SUSET, PGC_S_OVERRIDE) }
}

/// Sleeps until woken, or for this long, and then reads the configuration again if that was asked for. A worker that
/// was told to stop does not return.
pub fn wait_latch(longest: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let milliseconds = longest.as_micros().div_ceil(1000);
    // SAFETY: a worker has a latch, and callers are in no transaction.
    unsafe {
        pg_sys::pgstat_report_stat(false);
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, milliseconds as _, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
        pg_sys::check_for_interrupts!();
        if std::ptr::replace(&raw mut pg_sys::ConfigReloadPending, 0) != 0 {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// Runs `work` in a transaction, which is rolled back if `work` fails. Panics if a transaction is under way.
pub fn transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: no transaction is under way, and the one begun here is ended.
    unsafe {
        assert!(!pg_sys::IsTransactionState(), "a transaction is begun within another");
        let context = pg_sys::CurrentMemoryContext;
        let result = catch(|| {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            let value = snapshot::with(SnapshotKind::Statement, work)?;
            pg_sys::CommitTransactionCommand();
            Ok(value)
        });
        if result.is_err() {
            pg_sys::CurrentMemoryContext = context;
            pg_sys::AbortOutOfAnyTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_IDLE, std::ptr::null());
        result
    }
}

/// Works like [`transaction`], for work that runs a user's SQL.
pub fn user_transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    transaction(|| lock::keeping_held(work))
}

/// Calls `needs_restart` if this worker is terminated or ends with an error, once its locks are released. If it returns
/// false, the worker ends as a success, so that the server does not start it again.
pub fn on_failure(needs_restart: fn() -> bool) {
    #[pg_guard]
    unsafe extern "C-unwind" fn on_exit(code: c_int, needs_restart: Datum) {
        // SAFETY: the argument is the pointer leaked below. `proc_exit` goes on with the callbacks that are left.
        unsafe {
            if code != 0 && !(*needs_restart.cast_mut_ptr::<fn() -> bool>())() {
                pg_sys::proc_exit(0);
            }
        }
    }
    let needs_restart: *mut fn() -> bool = Box::into_raw(Box::new(needs_restart));
    // SAFETY: the callback and its argument live as long as the process, and it runs while shared memory is mapped.
    unsafe { pg_sys::on_shmem_exit(Some(on_exit), needs_restart.into()) }
}

/// Whether `pg_upgrade` has started this server, which must then change nothing by itself.
pub fn is_upgrading() -> bool {
    // SAFETY: a backend has one thread.
    unsafe { pg_sys::IsBinaryUpgrade }
}

/// Shows the text in `pg_stat_activity` until the transaction ends.
pub fn report(activity: &str) {
    // SAFETY: the text is a C string.
    unsafe { pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, text::palloc(activity)) }
}
