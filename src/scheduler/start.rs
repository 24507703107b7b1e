//! Starts a database's scheduler.
//!
//! Without preloading there is no fixed shared memory in which to note that a scheduler runs. So the scheduler holds a
//! lock, and any backend that finds this lock free launches one. Two backends may both do so: the scheduler that does
//! not get the lock leaves. A *launcher* is a worker without a database, which starts schedulers where no backend
//! would.

use super::constants::TICK;
use crate::catalog::{definitions, fragments, named_locks, pipes, settings, tasks, version};
use crate::error::Result;
use crate::pg::transaction;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::pg::worker::{self, Database, Process, WorkerSpec};
use crate::{capture, shards};
use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

const SCHEDULER: WorkerSpec =
    WorkerSpec { name: "freshet scheduler", entry: "freshet_scheduler", role: None, restarts: true };
const LAUNCHER: WorkerSpec =
    WorkerSpec { name: "freshet launcher", entry: "freshet_launcher", role: None, restarts: false };

/// How long a backend relies on having found nothing to schedule.
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// How long a backend relies on having found the scheduler, which could as well have ended right after the look.
/// Every look goes through one partition of the lock table, which busy writers would all contend for.
const TRUST_FOR: Duration = Duration::from_millis(1);

thread_local! {
    static NEXT_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
    /// The scheduler that this backend launched last. That process takes its lock only once it has connected.
    static LAUNCHED: RefCell<Option<Process>> = const { RefCell::new(None) };
}

pub fn init() {
    LAUNCHER.launch_at_boot();
}

fn is_running() -> bool {
    named_locks::SCHEDULER.is_held() || named_locks::SCHEDULER.is_contended(LockMode::Share)
}

/// The scheduler's `freshet.enabled`, which may not be this session's. That stands in while no scheduler runs.
pub fn is_enabled() -> bool {
    if named_locks::SCHEDULER.is_contended(LockMode::Share) {
        !named_locks::DISABLED.is_contended(LockMode::Share)
    } else {
        settings::enabled()
    }
}

fn is_starting() -> bool {
    LAUNCHED.with_borrow(|launched| launched.as_ref().is_some_and(|process| !process.has_ended()))
}

/// Whether there is anything to schedule. The catalog of another version cannot be read, so that counts as yes. A
/// writer's trigger may call this.
fn is_needed() -> Result<bool> {
    let is_needed = version::check().is_err()
        || definitions::any_has_lag()?
        || fragments::any()?
        || tasks::any_is_resumed()?
        || pipes::any_is_scheduled()?;
    NEXT_LOOK.set(if is_needed { None } else { Some(Instant::now() + LOOK_EVERY) });
    Ok(is_needed)
}

/// Starts the scheduler if it is needed and not there. Gives its status, in the words that `freshet.health` expects.
pub fn ensure_running() -> Result<&'static str> {
    if transaction::in_recovery() || worker::is_upgrading() {
        return Ok("not needed");
    }
    if !is_running() {
        if !is_needed()? {
            return Ok("not needed");
        }
        match SCHEDULER.launch(Database::current(), 0) {
            Some(process) => LAUNCHED.set(Some(process)),
            None if is_starting() => {}
            None => return Ok("no slot"),
        }
    }
    if !is_enabled() {
        Ok("disabled")
    } else if named_locks::STARVED.is_contended(LockMode::Share) {
        Ok("starved")
    } else {
        Ok("running")
    }
}

/// For a transaction that may have given the scheduler work. The lock keeps the scheduler from leaving before it has
/// seen what the transaction commits.
pub fn wake() -> Result<()> {
    named_locks::ANNOUNCEMENT.take(LockMode::Share);
    ensure_running()?;
    Ok(())
}

/// Like [`ensure_running`], but cheap enough for every transaction. Whoever makes the scheduler needed also starts it,
/// so a backend may rely for a while on having found that it is not needed.
pub fn ensure_running_soon() -> Result<()> {
    capture::look_for_unread_logs()?;
    shards::look_for_loose_claims()?;
    let now = Instant::now();
    if NEXT_LOOK.get().is_some_and(|next_look| now < next_look) {
        return Ok(());
    }
    if is_running() || is_starting() {
        NEXT_LOOK.set(Some(now + TRUST_FOR));
    } else {
        ensure_running()?;
    }
    Ok(())
}

/// For a scheduler that leaves because freshet was updated, or its database is being copied, renamed or dropped.
/// Even a drop may fail, so a launcher waits to see what becomes of the database.
pub(super) fn hand_over() {
    named_locks::SCHEDULER.let_go();
    LAUNCHER.launch(Database::NONE, Database::current().id());
}

/// For a scheduler that failed or was terminated. Tells whether the server has to start it again.
///
/// The cause may be `DROP DATABASE ... WITH (FORCE)`. A launcher finds that out without an error, so the server's
/// restart is only for when no slot is free for a launcher. A scheduler that never got its lock is not restarted.
pub(super) fn needs_restart() -> bool {
    named_locks::SCHEDULER.is_held() && LAUNCHER.launch(Database::NONE, Database::current().id()).is_none()
}

/// The life of a launcher. Its argument is the OID of a database, or 0 if the library is preloaded.
pub fn run_launcher(argument: worker::Argument) {
    match worker::start(argument, &[("lock_timeout", "0"), ("transaction_timeout", "0")]) {
        0 => launch_everywhere(),
        database_id => launch_again(database_id),
    }
}

/// Starts a scheduler in each database. Those with nothing to do leave at once.
fn launch_everywhere() -> ! {
    for database in worker::transaction(|| Ok(Database::all())).unwrap_or_default() {
        launch_when_slot_is_free(database);
    }
    // The launcher stays, because the server starts only running workers again after a crash.
    loop {
        worker::wait_latch(Duration::from_secs(3600));
    }
}

/// Starts the next scheduler of one database, if that is still there after the command that wanted it.
fn launch_again(database_id: u32) {
    // A scheduler that fails at once must not keep the server busy with new ones.
    worker::wait_latch(TICK);
    let find = || Database::all().into_iter().find(|database| database.id() == database_id);
    let found = worker::transaction(|| {
        if let Some(database) = find() {
            Lock::Database(database).take(LockMode::RowExclusive);
        }
        Ok(find())
    });
    if let Ok(Some(database)) = found {
        launch_when_slot_is_free(database);
    }
}

fn launch_when_slot_is_free(database: Database) {
    while SCHEDULER.launch(database, 0).is_none() {
        worker::wait_latch(TICK);
    }
}
