//! Starting a database's scheduler. There is no shared memory without preloading, so locks say who is there.

use crate::base::error::Result;
use crate::catalog::{definitions, settings};
use crate::pg::lock::{Lock, Mode};
use crate::pg::transaction;
use crate::pg::worker::{self, Database, Program};
use std::cell::Cell;
use std::time::{Duration, Instant};

pub(super) const SCHEDULER: Program = Program { name: "freshet scheduler", entry: "freshet_scheduler" };
const LAUNCHER: Program = Program { name: "freshet launcher", entry: "freshet_launcher" };

/// How often a busy backend looks for the scheduler.
const LOOK_EVERY: Duration = Duration::from_millis(250);

thread_local! {
    static LOOKED_AT: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn init() {
    LAUNCHER.launch_at_boot();
}

/// Whether there is anything to schedule. Safe on the write path.
pub(super) fn is_needed() -> Result<bool> {
    definitions::any_has_lag()
}

/// Starts the scheduler if it is needed and not there, and tells how it is, as `freshet.health` expects.
pub fn ensure_running() -> Result<&'static str> {
    let is_running = Lock::Scheduler.is_contended(Mode::Shared);
    Ok(if transaction::in_recovery() || !(is_running || is_needed()?) {
        "not needed"
    } else if !is_running && SCHEDULER.launch(Database::current(), 0).is_none() {
        "no slot"
    } else if !settings::enabled() {
        "disabled"
    } else if Lock::Starved.is_contended(Mode::Shared) {
        "starved"
    } else {
        "running"
    })
}

/// For a transaction that may have given the scheduler work. It stays until it has seen that.
pub fn announce() -> Result<()> {
    Lock::Announcement.take(Mode::Shared);
    ensure_running().map(drop)
}

/// As [`ensure_running`], but cheap enough for every transaction.
pub fn ensure_running_soon() -> Result<()> {
    if LOOKED_AT.get().is_none_or(|at| at.elapsed() >= LOOK_EVERY) {
        LOOKED_AT.set(Some(Instant::now()));
        ensure_running()?;
    }
    Ok(())
}

/// With the library preloaded, starts a scheduler in each database. Those with nothing to do leave at once.
/// The launcher stays, because only a worker that is running is started again after a crash.
pub fn run_launcher(argument: worker::Argument) {
    worker::start(argument, &[]);
    for database in worker::transaction(|| Ok(Database::all())).unwrap_or_default() {
        while SCHEDULER.launch(database, 0).is_none() {
            worker::nap(Duration::from_millis(100));
        }
    }
    loop {
        worker::nap(Duration::from_secs(3600));
    }
}
