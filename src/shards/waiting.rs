//! A hub's waits for its shards, and the errors that name them.
//!
//! A pull may rightly take an hour, so only what a shard answers at once has a limit. `scheduler/lookout.rs` watches over
//! the rest. During any wait the process holds a lock for each link that has yet to answer, so that `freshet.health` can
//! name those shards.

use crate::catalog::named_locks;
use crate::error::{Error, Result};
use crate::pg::backend::{connecting, settings};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::timer;
use crate::pg::worker::{self, hanging_up};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// How long a background worker waits for what a shard answers at once. A user's call has its own timeouts.
const PATIENCE_OF_WORKERS: Duration = Duration::from_secs(4);

/// PostgreSQL 15 cannot cancel the wait for a connection, so a user's call gets a limit for that.
const PATIENCE_OF_CALLS: Duration = Duration::from_secs(10);

/// A worker gives way to a lock on the hub after 50 ms. It cannot see when a shard's lock is free, so it waits longer.
const LEAST_LOCK_TIMEOUT_MS: u32 = 1000;

/// After a worker has waited in vain for a shard, it fails that shard's tables at once for so long. So however many they
/// are, they take a fifth of its time.
const REST_AFTER_SILENCE: Duration = Duration::from_secs(16);

const QUERY_CANCELED: &str = "57014";

thread_local! {
    /// The ids of the links that have yet to answer.
    static AWAITED: RefCell<BTreeSet<i32>> = RefCell::default();
    /// When this worker last gave up waiting for each server.
    static SILENT_AT: RefCell<BTreeMap<String, Instant>> = RefCell::default();
}

/// The servers for which this worker has just waited in vain.
pub fn lately_silent() -> Vec<String> {
    SILENT_AT.with_borrow_mut(|silent| {
        silent.retain(|_, at| at.elapsed() < REST_AFTER_SILENCE);
        silent.keys().cloned().collect()
    })
}

/// Runs a worker's transaction that should take its shards no time. Its commit and its abort wait for them too.
pub fn promptly<T>(transaction: impl FnOnce() -> T) -> T {
    hanging_up::when_overdue(PATIENCE_OF_WORKERS, transaction)
}

/// Runs `ask`, which one shard answers at once, in a subtransaction. An error names the shard.
pub fn briefly<T>(link: i32, server: &str, ask: impl FnOnce() -> Result<T>) -> Result<T> {
    let limit = worker::is_worker().then_some(PATIENCE_OF_WORKERS);
    let ask_once = || timer::within(limit, || awaiting(&[link], ask), || no_answer(server));
    let patience = limit.unwrap_or(PATIENCE_OF_CALLS);
    let started = Instant::now();
    let answer = connecting::within(patience, || hanging_up::when_overdue(patience, ask_once));
    let answer = answer.map_err(|cause| named(server, cause));
    // A shard that is down is found so at once, and may be asked again at no cost.
    if answer.as_ref().is_err_and(is_outage) && started.elapsed() > patience / 2 {
        SILENT_AT.with_borrow_mut(|silent| silent.insert(server.into(), Instant::now()));
    }
    answer
}

/// Runs `ask` with a lock for each link, until [`note_answer`] is called for it. After an error, the abort releases the
/// locks.
pub fn awaiting<T>(links: &[i32], ask: impl FnOnce() -> Result<T>) -> Result<T> {
    AWAITED.set(links.iter().copied().collect());
    for &link in links {
        named_locks::awaited_shard(link).take(LockMode::Share);
    }
    let answer = ask()?;
    links.iter().copied().for_each(note_answer);
    Ok(answer)
}

pub fn note_answer(link: i32) {
    if AWAITED.with_borrow_mut(|awaited| awaited.remove(&link)) {
        named_locks::awaited_shard(link).release(LockMode::Share);
    }
}

/// The links that had not answered when [`awaiting`] failed.
pub fn take_unanswered() -> BTreeSet<i32> {
    AWAITED.take()
}

/// The error with the shard's name, unless the hub's own session was interrupted.
pub fn named(server: &str, cause: Error) -> Error {
    take_unanswered();
    let report = cause.clone().report();
    let is_from_shard = report.context.as_ref().is_some_and(|context| context.contains("remote SQL command"));
    let is_interruption = report.sqlstate == QUERY_CANCELED || cause.is_about_locks();
    if matches!(cause, Error::ShardFailed { .. }) || (is_interruption && !is_from_shard) {
        return cause;
    }
    let first_detail = report.detail.iter().filter(|_| report.sqlstate.starts_with("08")).flat_map(|text| text.lines());
    let message: Vec<&str> = [report.message.as_str()].into_iter().chain(first_detail.take(1)).collect();
    failure_of(server, &report.sqlstate, message.join(": "))
}

/// The hub's error for one on a shard. A lock there is not one that a refresh could give way to. And a function there
/// may quote a value under any code, so a code that says no more becomes that of a data error.
pub fn failure_of(server: &str, sqlstate: &str, cause: String) -> Error {
    let telling_classes = ["08", "0A", "22", "25", "28", "2F", "40001", "42", "53", "57", "58"];
    let code = match sqlstate {
        "55P03" | "40P01" => "55006",
        _ if telling_classes.iter().any(|class| sqlstate.starts_with(class)) => sqlstate,
        _ => "22000",
    };
    Error::ShardFailed { server: server.into(), cause, code: code.into() }
}

pub fn no_answer(server: &str) -> Error {
    failure_of(server, "08006", "it does not answer".into())
}

/// Whether a shard could not be reached, or has shut down.
pub fn is_outage(error: &Error) -> bool {
    matches!(error, Error::ShardFailed { code, .. } if code.starts_with("08") || code.starts_with("57P"))
}

/// The shard, if the error is that it has said nothing at all. One that turns a connection down is alive, and its other
/// sessions may be well. libpq quotes its words in any language after a colon and two spaces, as in `FATAL:  sorry`.
pub fn silent_server(error: &Error) -> Option<&str> {
    match error {
        Error::ShardFailed { server, cause, code } if code.starts_with("08") && !cause.contains(":  ") => Some(server),
        _ => None,
    }
}

/// Whether the query itself may succeed where a pull has failed so. A fragment sees rows that the query may never
/// reach, and a shard may lack what the hub took it to have.
pub fn may_spare_query(error: &Error) -> bool {
    match error {
        Error::ShardFailed { code, .. } => ["0A", "22", "42"].iter().any(|class| code.starts_with(class)),
        _ => error.is_about_data(),
    }
}

/// The `lock_timeout` for the work on a shard.
pub fn lock_timeout_for_shards() -> String {
    match settings::setting("lock_timeout").and_then(|milliseconds| milliseconds.parse::<u32>().ok()) {
        None | Some(0) => "0".into(),
        Some(milliseconds) => milliseconds.max(LEAST_LOCK_TIMEOUT_MS).to_string(),
    }
}
