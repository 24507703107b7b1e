//! The *releaser* is a worker that has shards drop the fragments of loose claims.
//!
//! So `DROP TABLE` waits for no shard, and one that is away is tried again until it is back.

use super::engine::{self, Address};
use super::messages::{Reply, Request};
use super::waiting::{failure_of, lock_timeout_for_shards, silent_server};
use crate::catalog::claims::{self, Claim};
use crate::catalog::links::Engine;
use crate::catalog::{self, named_locks, restore, version};
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::ffi::error;
use crate::pg::transaction;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::pg::worker::{self, Database, WorkerSpec, hanging_up};
use crate::rows::workspace;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const RELEASER: WorkerSpec =
    WorkerSpec { name: "freshet releaser", entry: "freshet_releaser", role: None, restarts: false };

/// The pause between two rounds doubles from the first of these to the second.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long a shard gets to drop fragments, so that one which hangs keeps no other waiting. It may rightly need longer
/// for a large log, so this doubles each time that it is used up.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);
const MOST_PATIENCE: Duration = Duration::from_secs(3600);

/// How often a backend looks for the loose claims that no releaser has heard of.
const LOOK_EVERY: Duration = Duration::from_secs(10);

thread_local! {
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(super) fn launch() {
    RELEASER.launch(Database::current(), 0);
}

/// Finds the claims that a restart, or the lack of a worker slot, has left loose. Cheap enough for every transaction,
/// and a writer may call it.
pub fn look_for_loose_claims() -> Result<()> {
    if LAST_LOOK.get().is_some_and(|last| last.elapsed() < LOOK_EVERY) {
        return Ok(());
    }
    LAST_LOOK.set(Some(Instant::now()));
    if has_work()? && !named_locks::RELEASER.is_contended(LockMode::Share) {
        launch();
    }
    Ok(())
}

/// A restore loads the claims before their links.
fn has_work() -> Result<bool> {
    let is_writable = !transaction::in_recovery() && !worker::is_upgrading();
    let can_work = is_writable && catalog::is_installed() && version::check().is_ok() && !restore::is_under_way();
    Ok(can_work && !claims::loose_ids()?.is_empty())
}

/// The life of the releaser.
pub fn run_releaser(argument: worker::Argument) {
    worker::start(argument, &[&worker::SETTINGS[..], &[worker::GIVE_WAY]].concat());
    if let Err(cause) = release_all() {
        error::log(format!("freshet could not have a shard drop its fragments: {cause}"));
    }
}

/// A second releaser leaves at once. So the first looks once more after each time that it has held the lock.
fn release_all() -> Result<()> {
    let mut pause = SHORTEST_PAUSE;
    let mut patience = FIRST_PATIENCE;
    while worker::transaction(has_work)? && named_locks::RELEASER.try_hold() {
        if !try_each_claim(&mut patience)? {
            if !rest(pause) {
                return Ok(());
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        named_locks::RELEASER.let_go();
    }
    Ok(())
}

/// Tells whether all were released. A shard that gives no answer is not asked about its other claims.
fn try_each_claim(patience: &mut Duration) -> Result<bool> {
    let mut is_done = true;
    let mut silent_servers = BTreeSet::new();
    for claim in worker::transaction(claims::loose)? {
        if !silent_servers.contains(&claim.server) {
            let started = Instant::now();
            match hanging_up::when_overdue(*patience, || worker::transaction(|| release(&claim))) {
                Ok(is_released) => {
                    is_done &= is_released;
                    continue;
                }
                Err(cause) => silent_servers.extend(silent_server(&cause).map(String::from)),
            }
            if started.elapsed() > *patience {
                *patience = (*patience * 2).min(MOST_PATIENCE);
            }
        }
        worker::transaction(|| claims::note_failure(claim.id))?;
        is_done = false;
    }
    Ok(is_done)
}

/// Gives false once a command waits to copy, rename or drop the database.
fn rest(pause: Duration) -> bool {
    let started = Instant::now();
    while started.elapsed() < pause {
        if Lock::Database(Database::current()).is_contended(LockMode::RowExclusive) {
            return false;
        }
        worker::wait_latch(SHORTEST_PAUSE);
    }
    true
}

/// Gives false for a claim that a running transaction has made.
fn release(claim: &Claim) -> Result<bool> {
    if !named_locks::claim(claim.id).try_take(LockMode::Exclusive) {
        return Ok(false);
    }
    if !claims::loose()?.iter().any(|still| still.id == claim.id) {
        return Ok(true);
    }
    worker::report(&format!("have shard {} drop its fragments", claim.server));
    let address = Address { id: claim.id, engine: claim.engine, server: claim.server.clone() };
    clear_shard(claim, &address)?;
    claims::delete(claim.id)?;
    Ok(true)
}

/// Has the shard drop the claim's fragments. It is no error if nobody will ever be able to ask for that.
pub(super) fn clear_shard(claim: &Claim, address: &Address) -> Result<()> {
    let is_swept = claim.engine == Engine::Citus;
    if is_swept {
        engine::sweep(address, &claims::key(claim.id)?)?;
    }
    // Unlike a sweep, a request waits for a pull that is still making the fragments.
    if let Some(role) = claim.role {
        match transaction::in_subtransaction(|| spi::as_role(role, || drop_fragments(claim, address))) {
            // The node has left the cluster, or the role may no longer log in.
            Err(cause) if is_swept && cause.sqlstate().starts_with("08") => {}
            Err(cause) if !is_hopeless(&cause) => return Err(cause),
            _ => {}
        }
    }
    Ok(())
}

fn drop_fragments(claim: &Claim, address: &Address) -> Result<()> {
    engine::open(address)?;
    if engine::installed_version(address)?.is_some() {
        let request =
            Request { key: claims::key(claim.id)?, lock_timeout: lock_timeout_for_shards(), ..Request::default() };
        let replies = workspace::with(None, |workspace| engine::exchange(workspace, &[(address.clone(), request)]))?;
        if let Some(Reply::Failed { sqlstate, message }) = replies.into_iter().next() {
            return Err(failure_of(&claim.server, &sqlstate, message));
        }
    }
    engine::close(address)
}

/// Whether the user mapping is gone, or another object that the request needs. The shard's own `freshet.health` then
/// shows the fragments as abandoned.
fn is_hopeless(error: &Error) -> bool {
    error.sqlstate().starts_with("42")
}
