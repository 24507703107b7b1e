//! freshet's own locks. They show in `pg_locks` as advisory locks that no SQL function can take.

use super::state;
use crate::error::Result;
use crate::pg::backend::database::Database;
use pgrx::pg_sys::{self, LOCKTAG};
use std::cell::RefCell;
use std::collections::BTreeSet;

/// Advisory locks from SQL have 1 or 2 in this place.
const FRESHET: u16 = 0x4652;

thread_local! {
    /// What [`Lock::try_hold`] has taken.
    static HELD: RefCell<BTreeSet<Lock>> = RefCell::default();
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    /// A lock in the current database. `catalog::named_locks` gives each kind its meaning.
    Advisory { kind: u32, key: u32 },
    /// PostgreSQL's own lock on a database.
    Database(Database),
}

#[derive(Clone, Copy)]
pub enum LockMode {
    AccessShare = pg_sys::AccessShareLock as isize,
    RowExclusive = pg_sys::RowExclusiveLock as isize,
    Share = pg_sys::ShareLock as isize,
    /// Keeps out writers, and other holders of this mode.
    ShareRowExclusive = pg_sys::ShareRowExclusiveLock as isize,
    Exclusive = pg_sys::ExclusiveLock as isize,
    /// Keeps out readers too.
    AccessExclusive = pg_sys::AccessExclusiveLock as isize,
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

    fn acquire(self, mode: LockMode, session: bool, wait: bool) -> bool {
        // SAFETY: the tag is well formed, and a lock for the transaction is taken in one.
        unsafe {
            pg_sys::LockAcquire(&self.tag(), mode as i32, session, !wait)
                != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
        }
    }

    fn release_from(self, mode: LockMode, session: bool) {
        // SAFETY: releasing a lock that is not held only warns.
        unsafe { pg_sys::LockRelease(&self.tag(), mode as i32, session) };
    }

    /// Until the transaction ends.
    pub fn take(self, mode: LockMode) {
        self.acquire(mode, false, true);
        // SAFETY: callers are in a transaction.
        unsafe { pg_sys::AcceptInvalidationMessages() }
    }

    pub fn try_take(self, mode: LockMode) -> bool {
        self.acquire(mode, false, false)
    }

    pub fn release(self, mode: LockMode) {
        self.release_from(mode, false);
    }

    /// Exclusively, until the process ends or [`Self::let_go`].
    pub fn try_hold(self) -> bool {
        let is_held = self.acquire(LockMode::Exclusive, true, false);
        if is_held {
            HELD.with_borrow_mut(|held| held.insert(self));
        }
        is_held
    }

    /// By this process, through [`Self::try_hold`].
    pub fn is_held(self) -> bool {
        HELD.with_borrow(|held| held.contains(&self))
    }

    /// Until the process ends.
    pub fn share(self) {
        self.acquire(LockMode::Share, true, true);
    }

    pub fn let_go(self) {
        HELD.with_borrow_mut(|held| held.remove(&self));
        self.release_from(LockMode::Exclusive, true);
    }

    /// Whether another process holds, or waits for, a mode that conflicts with this one.
    pub fn is_contended(self, mode: LockMode) -> bool {
        let free = self.acquire(mode, true, false);
        if free {
            self.release_from(mode, true);
        }
        !free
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
    let result = state::in_subtransaction(work);
    // Nothing tells which of them are left, and a lock that is taken twice has to be released twice.
    // SAFETY: the lock method is one of PostgreSQL's.
    unsafe { pg_sys::LockReleaseSession(pg_sys::USER_LOCKMETHOD as _) };
    for lock in held {
        lock.try_hold();
    }
    result
}

/// A lock of any kind that this process has waited for.
#[derive(Clone, Copy)]
pub struct Awaited(LOCKTAG, pg_sys::LOCKMODE);

impl Awaited {
    /// For a signal handler.
    pub fn now() -> Option<Self> {
        // SAFETY: another process may end the wait meanwhile, but a lock is in shared memory, which is never unmapped.
        unsafe {
            let process = Some(pg_sys::MyProc).filter(|it| !it.is_null())?;
            let lock = Some((&raw const (*process).waitLock).read_volatile()).filter(|it| !it.is_null())?;
            Some(Self((*lock).tag, (*process).waitLockMode))
        }
    }

    /// Waits until it is free. Only a lock on a relation is kept.
    pub fn wait(self, keeps: bool) {
        let Self(tag, mode) = self;
        // SAFETY: PostgreSQL made the tag, and callers are in a transaction.
        unsafe {
            pg_sys::LockAcquire(&tag, mode, false, false);
            if !keeps || tag.locktag_type != pg_sys::LockTagType::LOCKTAG_RELATION as u8 {
                pg_sys::LockRelease(&tag, mode, false);
            }
        }
    }
}
