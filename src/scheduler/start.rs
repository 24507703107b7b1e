//! Starting a database's scheduler. There is no shared memory without preloading, so locks say who is there.

use super::TICK;
use crate::catalog::{definitions, named_locks, settings, tasks, version};
use crate::error::Result;
use crate::pg::transaction;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::pg::worker::{self, Database, Process, WorkerSpec};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

const SCHEDULER: WorkerSpec =
    WorkerSpec { name: "freshet scheduler", entry: "freshet_scheduler", role: None, restarts: true };
const LAUNCHER: WorkerSpec =
    WorkerSpec { name: "freshet launcher", entry: "freshet_launcher", role: None, restarts: false };

/// How long a backend relies on having found nothing to schedule.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long it relies on having found the scheduler, which might as well have ended right after a look.
/// Every look goes through one partition of the lock table, which busy writers would all contend for.
const TRUST_FOR: Duration = Duration::from_millis(1);

thread_local! {
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// A scheduler takes its lock only once it has connected.
    static LAUNCHED: RefCell<Option<Process>> = const { RefCell::new(None) };
}

pub fn init() {
    LAUNCHER.launch_at_boot();
}

fn is_running() -> bool {
    named_locks::SCHEDULER.is_held() || named_locks::SCHEDULER.is_contended(LockMode::Share)
}

/// Whether there is anything to schedule, as there may be in another version's catalog. Safe on the write path.
fn is_needed() -> Result<bool> {
    let is_needed = version::check().is_err() || definitions::any_has_lag()? || tasks::any_is_resumed()?;
    NEXT_LOOK.set((!is_needed).then(|| Instant::now() + LOOK_EVERY));
    Ok(is_needed)
}

fn launch() -> bool {
    SCHEDULER.launch(Database::current(), 0).map(|process| LAUNCHED.set(Some(process))).is_some()
}

/// Starts the scheduler if it is needed and not there, and tells how it is, as `freshet.health` expects.
pub fn ensure_running() -> Result<&'static str> {
    let is_running = is_running();
    Ok(if transaction::in_recovery() || worker::is_upgrading() || !(is_running || is_needed()?) {
        "not needed"
    } else if !is_running && !launch() && !is_starting() {
        "no slot"
    } else if !settings::enabled() {
        "disabled"
    } else if named_locks::STARVED.is_contended(LockMode::Share) {
        "starved"
    } else {
        "running"
    })
}

fn is_starting() -> bool {
    LAUNCHED.with_borrow(|launched| launched.as_ref().is_some_and(|it| !it.has_ended()))
}

/// For a transaction that may have given the scheduler work. It stays until it has seen that.
pub fn wake() -> Result<()> {
    named_locks::ANNOUNCEMENT.take(LockMode::Share);
    ensure_running().map(drop)
}

/// As [`ensure_running`], but cheap enough for every transaction. Whoever makes the scheduler needed starts
/// it, so only the finding that it is not may be relied on for a while.
pub fn ensure_running_soon() -> Result<()> {
    let now = Instant::now();
    if NEXT_LOOK.get().is_some_and(|at| now < at) {
        return Ok(());
    }
    if is_running() || is_starting() {
        NEXT_LOOK.set(Some(now + TRUST_FOR));
        return Ok(());
    }
    ensure_running().map(drop)
}

/// For a scheduler that leaves because freshet was updated, or its database is being copied, renamed or dropped.
/// Even a drop may fail, so a launcher waits to see what becomes of the database.
pub(super) fn hand_over() {
    named_locks::SCHEDULER.let_go();
    LAUNCHER.launch(Database::NONE, Database::current().id());
}

/// For a scheduler that failed or was terminated, perhaps by `DROP DATABASE ... WITH (FORCE)`. A launcher finds that out
/// without an error, so the server restarts the scheduler only if no slot is free. One that could not connect is over.
pub(super) fn needs_restart() -> bool {
    named_locks::SCHEDULER.is_held() && LAUNCHER.launch(Database::NONE, Database::current().id()).is_none()
}

/// Starts the scheduler of the database that it is given, or with the library preloaded, of each. Those with
/// nothing to do leave at once.
pub fn run_launcher(argument: worker::Argument) {
    let only =
        Some(worker::start(argument, &[("lock_timeout", "0"), ("transaction_timeout", "0")])).filter(|&id| id != 0);
    // A scheduler that fails at once must not keep the server busy with new ones.
    if only.is_some() {
        worker::wait_latch(TICK);
    }
    let databases = || {
        let wanted = || Database::all().into_iter().filter(|it| only.is_none_or(|id| id == it.id()));
        wanted().filter(|_| only.is_some()).for_each(|database| Lock::Database(database).take(LockMode::RowExclusive));
        Ok(wanted().collect::<Vec<_>>())
    };
    for database in worker::transaction(databases).unwrap_or_default() {
        while SCHEDULER.launch(database, 0).is_none() {
            worker::wait_latch(Duration::from_millis(100));
        }
    }
    // Only a worker that is running is started again after a crash.
    if only.is_none() {
        loop {
            worker::wait_latch(Duration::from_secs(3600));
        }
    }
}
