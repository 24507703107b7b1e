//! Background workers: starting them, and the life of one.

pub use super::backend::database::Database;

use super::backend::identity::{self, Role};
use super::ffi::error::catch;
use super::ffi::{compat, text};
use super::transaction::lock;
use super::transaction::snapshot::{self, SnapshotKind};
use crate::error::Result;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum};
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::time::Duration;

/// What a worker's entry point is called with.
pub type Argument = Datum;

/// A kind of worker.
#[derive(Clone, Copy)]
pub struct WorkerSpec {
    /// As `pg_stat_activity.backend_type` shows it.
    pub name: &'static str,
    /// The exported function that it runs.
    pub entry: &'static str,
    /// Whom it connects as, if not a superuser.
    pub role: Option<Role>,
    /// Whether the server starts it again after it has failed, or any process has crashed.
    pub restarts: bool,
}

impl WorkerSpec {
    fn describe(self, database: Database, argument: u32) -> pg_sys::BackgroundWorker {
        let fill = |field: &mut [c_char], text: &str| {
            field.iter_mut().zip(text.bytes()).for_each(|(to, from)| *to = from as c_char)
        };
        let mut worker = pg_sys::BackgroundWorker {
            bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION) as i32,
            bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
            bgw_restart_time: if self.restarts { 1 } else { pg_sys::BGW_NEVER_RESTART },
            bgw_main_arg: (u64::from(database.id()) << 32 | u64::from(argument)).into(),
            ..Default::default()
        };
        fill(&mut worker.bgw_name, self.name);
        fill(&mut worker.bgw_type, self.name);
        fill(&mut worker.bgw_library_name, "freshet");
        fill(&mut worker.bgw_function_name, self.entry);
        let role = self.role.map_or(0, |role| role.0.to_u32()).to_ne_bytes();
        worker.bgw_extra[..4].copy_from_slice(&role.map(|byte| byte as c_char));
        worker
    }

    /// `None` if the server has no free slot.
    pub fn launch(self, database: Database, argument: u32) -> Option<Process> {
        let mut handle = null_mut();
        // SAFETY: the description is complete, and the handle is made in a context that is never freed.
        unsafe {
            let register = |_: &mut _| {
                pg_sys::RegisterDynamicBackgroundWorker(&mut self.describe(database, argument), &mut handle)
            };
            pgrx::PgMemoryContexts::TopMemoryContext.switch_to(register).then(|| Process(handle))
        }
    }

    /// Starts it with the server and after each crash, if the library is being preloaded.
    pub fn launch_at_boot(self) {
        // SAFETY: the description is complete.
        unsafe {
            if pg_sys::process_shared_preload_libraries_in_progress {
                pg_sys::RegisterBackgroundWorker(&mut pg_sys::BackgroundWorker {
                    bgw_restart_time: 10,
                    ..self.describe(Database::NONE, 0)
                });
            }
        }
    }
}

/// A worker that this process has launched. It runs on when this is dropped.
pub struct Process(*mut pg_sys::BackgroundWorkerHandle);

impl Process {
    pub fn has_ended(&self) -> bool {
        // SAFETY: the handle is this value's own.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }

    pub fn terminate(&self) {
        // SAFETY: the handle is this value's own.
        unsafe { pg_sys::TerminateBackgroundWorker(self.0) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// The [`WorkerSpec::role`] of this worker.
pub fn role() -> Option<Role> {
    // SAFETY: a worker has an entry, in which `describe` has put the OID.
    let oid = unsafe { (*pg_sys::MyBgworkerEntry).bgw_extra.as_ptr().cast::<u32>().read_unaligned() };
    (oid != 0).then(|| Role(oid.into()))
}

/// Connects a new worker, with those of the settings that this version has. Gives the argument of [`WorkerSpec::launch`].
pub fn start(main_argument: Argument, settings: &[(&str, &str)]) -> u32 {
    let (database, argument) = ((main_argument.value() >> 32) as u32, main_argument.value() as u32);
    // SAFETY: called once, first thing in a worker. The handlers are PostgreSQL's own.
    unsafe {
        compat::pqsignal(pg_sys::SIGTERM as i32, compat::die);
        compat::pqsignal(pg_sys::SIGHUP as i32, compat::SignalHandlerForConfigReload);
        // Until now that signal was ignored, so a reload may have been missed.
        pg_sys::ConfigReloadPending = 1;
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(
            database.into(),
            role().map_or(pg_sys::InvalidOid, |it| it.0),
            0,
        );
        for (name, value) in settings.iter().filter(|(name, _)| identity::setting(name).is_some()) {
            pg_sys::SetConfigOption(
                text::palloc(name),
                text::palloc(value),
                pg_sys::GucContext::PGC_SUSET,
                pg_sys::GucSource::PGC_S_OVERRIDE,
            );
        }
    }
    argument
}

/// Sleeps until woken, or for this long. A worker that was told to stop does not return.
pub fn wait_latch(longest: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: a worker has a latch, and callers are in no transaction.
    unsafe {
        pg_sys::pgstat_report_stat(false);
        pg_sys::WaitLatch(
            pg_sys::MyLatch,
            events as i32,
            longest.as_micros().div_ceil(1000) as _,
            pg_sys::PG_WAIT_EXTENSION,
        );
        pg_sys::ResetLatch(pg_sys::MyLatch);
        pg_sys::check_for_interrupts!();
        if std::ptr::replace(&raw mut pg_sys::ConfigReloadPending, 0) != 0 {
            pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
        }
    }
}

/// Runs `work` in a transaction, which is rolled back if it fails.
pub fn transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // SAFETY: callers are in no transaction, and the one begun here is ended.
    unsafe {
        let context = pg_sys::CurrentMemoryContext;
        let result = catch(|| {
            pg_sys::SetCurrentStatementStartTimestamp();
            pg_sys::StartTransactionCommand();
            snapshot::with(SnapshotKind::Statement, work).inspect(|_| pg_sys::CommitTransactionCommand())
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

/// As [`transaction`], for work that runs a user's SQL.
pub fn user_transaction<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    transaction(|| lock::keeping_held(work))
}

/// Calls `needs_restart` if this worker is terminated or ends with an error, once its locks are released. If that says
/// no, the worker ends as a success, so that the server does not start it again.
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

/// Shows in `pg_stat_activity` until the transaction ends.
pub fn report(activity: &str) {
    // SAFETY: the text is a C string.
    unsafe { pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, text::palloc(activity)) }
}
