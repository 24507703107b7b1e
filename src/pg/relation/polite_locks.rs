//! Takes a strong lock without making others queue behind the wait.
//!
//! A request that waits in a lock's queue stops all later requests that conflict with it. So the wait is spent outside
//! the queue, on the transactions that hold the lock. Only a short *try* then stands in the queue.
//!
//! Example: a report reads `daily` for an hour, and a deploy wants `ACCESS EXCLUSIVE`. The deploy waits for the
//! report's transaction, and other queries come and go meanwhile. Then it queues for 50 ms at most, in which those
//! queries end.
//!
//! Both waits are PostgreSQL's own. So they can be cancelled, show in `pg_blocking_pids`, and take part in the search
//! for deadlocks.

use super::class::Relation;
use crate::error::{Error, Result};
use crate::pg::backend::settings::with_settings;
use crate::pg::backend::time::Timestamp;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;
use std::time::{Duration, Instant};

const FIRST_TRY: Duration = Duration::from_millis(50);
const LONGEST_TRY: Duration = Duration::from_millis(500);
const SHORTEST_WAIT_AFTER_WORK: Duration = Duration::from_secs(1);

/// Each try is so much longer than the last, or transactions that outlast a try and overlap would keep the lock
/// forever.
const GROWTH: f64 = 1.2;

/// The tries for one set of locks. The session's `lock_timeout` limits them all together.
pub struct Tries {
    last_length: Option<Duration>,
    deadline: Option<Instant>,
}

impl Tries {
    pub fn start() -> Self {
        // SAFETY: a backend has one thread.
        let milliseconds = unsafe { pg_sys::LockTimeout } as u64;
        let deadline = (milliseconds > 0).then(|| Instant::now() + Duration::from_millis(milliseconds));
        Self { last_length: None, deadline }
    }

    /// Waits for the transactions that are in the way now, and tells how long the next try may take.
    pub fn wait_for_turn(&mut self, relations: &[Relation], mode: LockMode) -> Result<Duration> {
        let length = match self.last_length {
            None => FIRST_TRY,
            Some(_) if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                return Err(Error::LockTimeout);
            }
            Some(last) => last.mul_f64(GROWTH).min(LONGEST_TRY),
        };
        self.last_length = Some(length);
        let reports_progress = false;
        for relation in relations {
            // SAFETY: the tag is well formed, and callers are in a transaction.
            unsafe { pg_sys::WaitForLockers(relation.lock_tag(), mode as i32, reports_progress) };
        }
        Ok(length)
    }
}

/// Locks all the relations until the transaction ends. None of them is held while it waits for its turn.
pub fn lock_politely(relations: &[Relation], mode: LockMode) -> Result<()> {
    if relations.iter().all(|relation| relation.is_locked_by_me(mode)) {
        return Ok(());
    }
    let mut tries = Tries::start();
    loop {
        let length = tries.wait_for_turn(relations, mode)?;
        if lock_within(relations, mode, length)? {
            return Ok(());
        }
    }
}

/// One try. It takes all the locks or none, and tells which.
pub fn lock_within(relations: &[Relation], mode: LockMode, length: Duration) -> Result<bool> {
    let started = Instant::now();
    let outcome = transaction::in_subtransaction(|| {
        for relation in relations {
            let milliseconds_left = length.saturating_sub(started.elapsed()).as_millis().max(1);
            with_settings(&[format!("lock_timeout={milliseconds_left}")], || relation.lock(mode));
            // A timeout that comes together with the lock must not cancel what follows.
            pg_sys::check_for_interrupts!();
        }
        Ok(())
    });
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if error.is_about_locks() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Runs waits whose failure would lose the transaction's work, such as those of a commit. PostgreSQL has stopped the
/// statement's timer by then, so `statement_timeout` serves as a `lock_timeout`.
///
/// A background worker would give up too soon by its own `lock_timeout`, and without one it would be lost to all other
/// tables. So it waits for as long as it would take to do the work again.
pub fn with_timeout_after_work<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a backend has one thread.
    let (lock_timeout, statement_timeout, is_worker) =
        unsafe { (pg_sys::LockTimeout, pg_sys::StatementTimeout, !pg_sys::MyBgworkerEntry.is_null()) };
    let milliseconds = if !is_worker {
        [lock_timeout, statement_timeout].into_iter().filter(|&milliseconds| milliseconds > 0).min().unwrap_or(0)
    } else if lock_timeout > 0 {
        let worked = Timestamp::now().since(Timestamp::transaction_start()).max(SHORTEST_WAIT_AFTER_WORK);
        i32::try_from(worked.as_millis()).unwrap_or(i32::MAX).max(lock_timeout)
    } else {
        0
    };
    with_settings(&[format!("lock_timeout={milliseconds}")], work)
}
