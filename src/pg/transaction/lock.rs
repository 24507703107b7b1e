//! Lock modes, and locks on what is no relation. freshet's own locks show in `pg_locks` as advisory locks that no SQL
//! function can take.

use super::in_subtransaction;
use crate::error::Result;
use crate::pg::backend::database::Database;
use crate::pg::ffi::compat;
use pgrx::pg_sys::{self, LOCKTAG};
use std::cell::RefCell;
use std::collections::BTreeSet;

/// The last field of the tag of each of freshet's locks. Advisory locks from SQL have 1 or 2 there.
const FRESHET: u16 = 0x4652;
/// The same field of [`Lock::GaveWay`].
const GAVE_WAY: u16 = 0x4653;

thread_local! {
    /// The locks that [`Lock::try_hold`] has taken.
    static HELD: RefCell<BTreeSet<Lock>> = RefCell::default();
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// A lock in the current database. `catalog::named_locks` gives each kind its meaning.
    Advisory { kind: u32, key: u32 },
    /// Keeps nobody out. It tells other processes that the refresh of a table has given way to a process.
    GaveWay { table: u32, pid: i32 },
    /// PostgreSQL's own lock on a database.
    Database(Database),
}

#[derive(Clone, Copy)]
pub enum LockMode {
    AccessShare = pg_sys::AccessShareLock as isize,
    RowShare = pg_sys::RowShareLock as isize,
    RowExclusive = pg_sys::RowExclusiveLock as isize,
    /// Keeps out `VACUUM`, `ANALYZE` and most DDL.
    ShareUpdateExclusive = pg_sys::ShareUpdateExclusiveLock as isize,
    Share = pg_sys::ShareLock as isize,
    /// Keeps out writers, and other holders of this mode.
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock as isize,
    Exclusive = pg_sys::ExclusiveLock as isize,
    /// Keeps out readers too.
    AccessExclusive = pg_sys::AccessExclusiveLock as isize,
}

/// Whose end releases a lock.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Transaction,
    Session,
}

impl Lock {
    fn tag(self) -> LOCKTAG {
        match self {
            Self::Advisory { kind, key } => LOCKTAG {
                locktag_field1: Database::current().id(),
                locktag_field2: kind,
                locktag_field3: key,
                locktag_field4: FRESHET,
                locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
                locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
            },
            Self::GaveWay { table, pid } => {
                LOCKTAG { locktag_field4: GAVE_WAY, ..Self::Advisory { kind: table, key: pid as u32 }.tag() }
            }
            Self::Database(database) => LOCKTAG {
                locktag_field1: 0,
                locktag_field2: pg_sys::DatabaseRelationId.to_u32(),
                locktag_field3: database.id(),
                locktag_field4: 0,
                locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
                locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
            },
        }
    }

    fn acquire(self, mode: LockMode, owner: Owner) {
        // SAFETY: the tag is well formed, and a lock for the transaction is taken in one.
        unsafe { pg_sys::LockAcquire(&self.tag(), mode as i32, owner == Owner::Session, false) };
    }

    fn try_acquire(self, mode: LockMode, owner: Owner) -> bool {
        // SAFETY: the tag is well formed, and a lock for the transaction is taken in one.
        let outcome = unsafe { pg_sys::LockAcquire(&self.tag(), mode as i32, owner == Owner::Session, true) };
        outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    fn release_from(self, mode: LockMode, owner: Owner) {
        // SAFETY: releasing a lock that is not held only warns.
        unsafe { pg_sys::LockRelease(&self.tag(), mode as i32, owner == Owner::Session) };
    }

    /// Waits for the lock, and keeps it until the transaction ends. Catalog changes made during the wait are then seen.
    pub fn take(self, mode: LockMode) {
        self.acquire(mode, Owner::Transaction);
        // SAFETY: callers are in a transaction.
        unsafe { pg_sys::AcceptInvalidationMessages() }
    }

    /// Takes the lock until the transaction ends, if it is free.
    pub fn try_take(self, mode: LockMode) -> bool {
        self.try_acquire(mode, Owner::Transaction)
    }

    /// Releases what [`Self::take`] or [`Self::try_take`] has taken.
    pub fn release(self, mode: LockMode) {
        self.release_from(mode, Owner::Transaction);
    }

    /// Takes the lock exclusively if it is free, until the process ends or calls [`Self::let_go`].
    pub fn try_hold(self) -> bool {
        let is_held = self.try_acquire(LockMode::Exclusive, Owner::Session);
        if is_held {
            HELD.with_borrow_mut(|held| held.insert(self));
        }
        is_held
    }

    /// Whether this process has the lock from [`Self::try_hold`].
    pub fn is_held(self) -> bool {
        HELD.with_borrow(|held| held.contains(&self))
    }

    /// Releases what [`Self::try_hold`] has taken.
    pub fn let_go(self) {
        HELD.with_borrow_mut(|held| held.remove(&self));
        self.release_from(LockMode::Exclusive, Owner::Session);
    }

    /// Waits for a share of the lock, and keeps it until the process ends.
    pub fn share(self) {
        self.acquire(LockMode::Share, Owner::Session);
    }

    /// Shares the lock until the result is dropped, which must be in the same subtransaction.
    pub fn share_briefly(self) -> BriefShare {
        self.acquire(LockMode::Share, Owner::Transaction);
        BriefShare(self)
    }

    /// Whether this process shares the lock.
    pub fn is_shared_here(self) -> bool {
        // SAFETY: the tag is well formed.
        unsafe { compat::holds_lock(&self.tag(), LockMode::Share as i32) }
    }

    /// Whether another process holds, or waits for, a mode that conflicts with this one.
    pub fn is_contended(self, mode: LockMode) -> bool {
        let is_free = self.try_acquire(mode, Owner::Session);
        if is_free {
            self.release_from(mode, Owner::Session);
        }
        !is_free
    }
}

#[must_use]
pub struct BriefShare(Lock);

impl Drop for BriefShare {
    /// After an error, the abort releases the lock.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.0.release(LockMode::Share);
        }
    }
}

/// Runs a user's SQL in a worker without losing a held lock to `pg_advisory_unlock_all()`. That function releases the
/// locks of the session but not those of the transaction, so the transaction has them too meanwhile.
pub fn keeping_held<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let held = HELD.with_borrow(BTreeSet::clone);
    if held.is_empty() {
        return work();
    }
    for lock in &held {
        lock.take(LockMode::Exclusive);
    }
    let result = in_subtransaction(work);
    // Nothing tells which of the session's locks are left, and a lock that is taken twice has to be released twice.
    // So all are released, and taken again.
    // SAFETY: the lock method is one of PostgreSQL's.
    unsafe { pg_sys::LockReleaseSession(pg_sys::USER_LOCKMETHOD as _) };
    for lock in held {
        lock.try_hold();
    }
    result
}

/// Works like [`keeping_held`] for a statement that cannot run in a subtransaction, and whose own advisory locks are to
/// stay. The session holds each lock once more afterwards, until [`keeping_held`] sets that right.
pub fn keeping_held_at_top_level<T>(work: impl FnOnce() -> T) -> T {
    let held = HELD.with_borrow(BTreeSet::clone);
    for lock in &held {
        lock.acquire(LockMode::Exclusive, Owner::Transaction);
    }
    let result = work();
    for lock in held {
        lock.acquire(LockMode::Exclusive, Owner::Session);
    }
    result
}
