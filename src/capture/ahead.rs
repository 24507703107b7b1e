//! Starts a capture ahead of the caller's commit, in a worker's own transaction.
//!
//! A trigger or a wider log takes effect only at a commit, and writers are locked out until then. If the caller made
//! it, they would wait for the whole first fill.
//!
//! Example: `create_dynamic_table` reads `orders`, which has no log. A worker locks out the writers, makes the log and
//! the triggers, and commits. The caller then takes its snapshot and fills the table, while the log gathers what the
//! writers commit. If the caller aborts, the log is one of the [`leftovers`].
//!
//! The worker acts as the extension's owner. A need comes from a query or a stream whose owner's rights were checked.

use super::leftovers;
use super::need::Need;
use crate::catalog::{self, system_catalogs, version};
use crate::error::{Error, Result};
use crate::frontier::Xid;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::relation::polite_locks::{Tries, lock_within};
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::worker::{self, WorkerSpec, errand};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

const WORKER: WorkerSpec =
    WorkerSpec { name: "freshet capture", entry: "freshet_capture", role: None, restarts: false };

/// Writers must not wait for the disk or a standby. Whatever relies on the worker's commit comes later in the WAL.
const QUICK_COMMIT: (&str, &str) = ("synchronous_commit", "off");

/// After so many tries that the caller itself may have spoiled, it does without the worker.
const MOST_SETBACKS: u32 = 8;

thread_local! {
    /// The sources that a notice has named, each with the transaction that got it.
    static MENTIONED: RefCell<BTreeSet<(Xid, Relation)>> = RefCell::default();
}

#[derive(Serialize, Deserialize)]
struct Request {
    needs: Vec<Need>,
    length_of_try: Duration,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Done,
    /// The writers of a source did not make way in time.
    Busy,
    /// Another lock than a source's was not free.
    Obstructed,
    Failed,
}

/// Meets those of the needs that a worker can. The caller does the long waits, so that its timeouts apply and
/// PostgreSQL sees its deadlocks. Each try is a new worker.
pub(super) fn meet_in_worker(needs: &[Need]) -> Result<()> {
    let mut tries = Tries::start();
    let mut setbacks = 0;
    loop {
        let needs = fit_for_worker(needs)?;
        if needs.is_empty() {
            return Ok(());
        }
        let parts: Vec<Relation> = needs.iter().flat_map(|need| need.source.tree()).collect();
        let length_of_try = tries.wait_for_turn(&parts, LockMode::ShareRowExclusive)?;
        for need in &needs {
            leftovers::tidy_at_end(need.source);
        }
        match errand::run(WORKER, &Request { needs: needs.clone(), length_of_try })? {
            Some(Answer::Done) => return Ok(()),
            // DDL that waits for the caller's lock on a source stands before the worker in the queue.
            Some(Answer::Busy) if !system_catalogs::is_holding_up_others(&parts)? => {}
            Some(Answer::Busy | Answer::Obstructed) if setbacks < MOST_SETBACKS => setbacks += 1,
            _ => return mention_waiting_writers(&needs),
        }
    }
}

/// Names each source once in a transaction, however often the deploy starts again.
fn mention_waiting_writers(needs: &[Need]) -> Result<()> {
    let xid = transaction::xid();
    MENTIONED.with_borrow_mut(|mentioned| mentioned.retain(|(by, _)| *by == xid));
    for need in fit_for_worker(needs)? {
        if MENTIONED.with_borrow_mut(|mentioned| mentioned.insert((xid, need.source))) {
            let message = format!("the writers of {} wait until this transaction ends", need.source);
            error::notice(message, "No background worker could start the capture.".into());
        }
    }
    Ok(())
}

fn fit_for_worker(needs: &[Need]) -> Result<Vec<Need>> {
    // A worker does not see an extension that this transaction has created.
    if catalog::table("logs")?.is_locked_by_me(LockMode::AccessExclusive) {
        return Ok(Vec::new());
    }
    let mut fit = Vec::new();
    for need in needs {
        // The caller's own lock on a source would keep the worker out.
        if need.met_by()?.is_none() && !need.source.is_locked_by_me_for_changes() && !need.must_replace_log()? {
            fit.push(need.clone());
        }
    }
    Ok(fit)
}

/// The life of the worker. Each source has its own transaction, so no writer waits for those of another source.
pub fn run_capture_worker(argument: worker::Argument) {
    let settings = [&worker::SETTINGS[..], &[worker::GIVE_WAY, QUICK_COMMIT]].concat();
    errand::serve(argument, &settings, |request: Request| {
        for need in &request.needs {
            match worker::transaction(|| meet_within(need, request.length_of_try)) {
                Ok(true) => {}
                Ok(false) => return Answer::Busy,
                Err(cause) if cause.is_about_locks() => return Answer::Obstructed,
                Err(cause) => {
                    error::log(format!("freshet could not start a capture in the background: {cause}"));
                    return Answer::Failed;
                }
            }
        }
        Answer::Done
    });
}

/// Tells whether the source's lock was to be had.
fn meet_within(need: &Need, length_of_try: Duration) -> Result<bool> {
    version::check()?;
    worker::report(&format!("start the capture of {}", need.source));
    if !lock_within(&need.source.tree(), LockMode::ShareRowExclusive, length_of_try)? {
        return Ok(false);
    }
    if !need.source.exists() {
        return Err(Error::Dropped(need.source.id()));
    }
    need.meet()?;
    Ok(true)
}
