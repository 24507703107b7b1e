//! Starts a background worker.
//!
//! A worker is told its database and one number in its main argument, and its role in the field `bgw_extra`.

use crate::pg::backend::database::Database;
use crate::pg::backend::identity::Role;
use crate::pg::ffi::memory;
use pgrx::pg_sys::{self, Datum};
use std::ffi::c_char;

/// How long the server waits before it starts a worker again.
const RESTART_SECONDS: i32 = 1;
const RESTART_SECONDS_OF_PRELOADED: i32 = 10;

/// A kind of worker.
#[derive(Clone, Copy)]
pub struct WorkerSpec {
    /// The name that `pg_stat_activity.backend_type` shows.
    pub name: &'static str,
    /// The exported function that the worker runs.
    pub entry: &'static str,
    /// Whom the worker connects as, if not a superuser.
    pub role: Option<Role>,
    /// Whether the server starts the worker again after it has failed, or any process has crashed.
    pub restarts: bool,
}

impl WorkerSpec {
    /// `None` if the server has no free slot.
    pub fn launch(self, database: Database, argument: u32) -> Option<Process> {
        let mut description = self.describe(database, argument);
        let mut handle = std::ptr::null_mut();
        // SAFETY: the description is complete, and the handle is made in a context that is never freed.
        let is_registered = unsafe {
            memory::allocating_in(pg_sys::TopMemoryContext, || {
                pg_sys::RegisterDynamicBackgroundWorker(&mut description, &mut handle)
            })
        };
        if is_registered { Some(Process(handle)) } else { None }
    }

    /// Starts the worker with the server and after each crash. Does nothing unless the library is being preloaded.
    pub fn launch_at_boot(self) {
        let mut description = self.describe(Database::NONE, 0);
        description.bgw_restart_time = RESTART_SECONDS_OF_PRELOADED;
        // SAFETY: the description is complete.
        unsafe {
            if pg_sys::process_shared_preload_libraries_in_progress {
                pg_sys::RegisterBackgroundWorker(&mut description);
            }
        }
    }

    fn describe(self, database: Database, argument: u32) -> pg_sys::BackgroundWorker {
        let mut worker = pg_sys::BackgroundWorker {
            bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION) as i32,
            bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
            bgw_restart_time: if self.restarts { RESTART_SECONDS } else { pg_sys::BGW_NEVER_RESTART },
            bgw_main_arg: (u64::from(database.id()) << 32 | u64::from(argument)).into(),
            ..Default::default()
        };
        fill(&mut worker.bgw_name, self.name.as_bytes());
        fill(&mut worker.bgw_type, self.name.as_bytes());
        fill(&mut worker.bgw_library_name, b"freshet");
        fill(&mut worker.bgw_function_name, self.entry.as_bytes());
        if let Some(role) = self.role {
            fill(&mut worker.bgw_extra, &role.id().to_ne_bytes());
        }
        worker
    }
}

fn fill(field: &mut [c_char], bytes: &[u8]) {
    for (to, &from) in field.iter_mut().zip(bytes) {
        *to = from as c_char;
    }
}

/// The OID of the database, and the argument of [`WorkerSpec::launch`].
pub(super) fn split_argument(main_argument: Datum) -> (pg_sys::Oid, u32) {
    let database = (main_argument.value() >> 32) as u32;
    (database.into(), main_argument.value() as u32)
}

/// A worker that this process has launched. The worker runs on when this value is dropped.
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
