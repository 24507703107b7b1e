//! The lock that a process has waited for.
//!
//! The error of a lock timeout does not say which lock that was. So a timer looks at the process while it works. Another
//! process can then find out when that lock is free, without waiting for it and without standing in its queue.

use crate::pg::backend::database::Database;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::compat;
use pgrx::pg_sys;
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::ffi::c_int;
use std::time::Duration;

/// A wait that lasts longer than this is always seen.
const PERIOD_MS: c_int = 20;

const ON_RELATION: u8 = pg_sys::LockTagType::LOCKTAG_RELATION as u8;
const ON_HOLDER: u8 = pg_sys::LockTagType::LOCKTAG_VIRTUALTRANSACTION as u8;

/// This is not thread-local, because finding such a value may allocate, which a signal handler must not do.
static mut LAST_SEEN: Option<AwaitedLock> = None;

thread_local! {
    static TIMER: OnceCell<c_int> = const { OnceCell::new() };
}

/// A lock of any kind, in one mode.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct AwaitedLock {
    fields: (u32, u32, u32, u16),
    kind: u8,
    method: u8,
    mode: pg_sys::LOCKMODE,
}

impl AwaitedLock {
    /// The lock that a query needs on the relation with this OID.
    pub fn to_read(relation: u32) -> Self {
        Self {
            fields: (Database::current().id(), relation, 0, 0),
            kind: ON_RELATION,
            method: pg_sys::DEFAULT_LOCKMETHOD as u8,
            mode: pg_sys::AccessShareLock as _,
        }
    }

    /// The lock that this process is waiting for. A signal handler may call this.
    pub(super) fn now() -> Option<Self> {
        // SAFETY: another process may end the wait meanwhile, but a lock is in shared memory, which is never unmapped.
        unsafe {
            let process = pg_sys::MyProc;
            if process.is_null() {
                return None;
            }
            let lock = (&raw const (*process).waitLock).read_volatile();
            if lock.is_null() {
                return None;
            }
            Some(Self::with_tag((*lock).tag, (*process).waitLockMode))
        }
    }

    fn with_tag(tag: pg_sys::LOCKTAG, mode: pg_sys::LOCKMODE) -> Self {
        Self {
            fields: (tag.locktag_field1, tag.locktag_field2, tag.locktag_field3, tag.locktag_field4),
            kind: tag.locktag_type,
            method: tag.locktag_lockmethodid,
            mode,
        }
    }

    fn tag(self) -> pg_sys::LOCKTAG {
        pg_sys::LOCKTAG {
            locktag_field1: self.fields.0,
            locktag_field2: self.fields.1,
            locktag_field3: self.fields.2,
            locktag_field4: self.fields.3,
            locktag_type: self.kind,
            locktag_lockmethodid: self.method,
        }
    }

    pub(super) fn is_on_relation(self) -> bool {
        self.kind == ON_RELATION
    }

    /// Whether this is a wait outside a lock's queue, for the end of a transaction that held the lock.
    pub(super) fn is_on_holder(self) -> bool {
        self.kind == ON_HOLDER
    }

    /// Waits for the lock, and keeps it until the transaction ends.
    pub(super) fn take(self) {
        // SAFETY: PostgreSQL checks the method and the mode, and callers are in a transaction.
        unsafe { pg_sys::LockAcquire(&self.tag(), self.mode, false, false) };
    }

    /// Releases what [`Self::take`] has taken.
    pub(super) fn release(self) {
        // SAFETY: releasing a lock that is not held only warns.
        unsafe { pg_sys::LockRelease(&self.tag(), self.mode, false) };
    }

    /// Whether a process would have to wait for the lock now. The answer is no for a mode that keeps out writers or
    /// maintenance: on a busy table, only a process that stands in the queue ever gets such a mode.
    pub fn is_out_of_reach(self) -> bool {
        if self.is_on_relation() && self.mode > pg_sys::RowExclusiveLock as pg_sys::LOCKMODE {
            return false;
        }
        let (for_session, without_waiting) = (true, true);
        // SAFETY: PostgreSQL checks the method and the mode, and a lock for the session needs no transaction.
        unsafe {
            let outcome = pg_sys::LockAcquire(&self.tag(), self.mode, for_session, without_waiting);
            if outcome == pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL {
                return true;
            }
            pg_sys::LockRelease(&self.tag(), self.mode, for_session);
        }
        false
    }
}

/// The locks that all processes hold or wait for, at one moment.
pub struct LockTable(Vec<pg_sys::LockInstanceData>);

impl LockTable {
    /// The caller is in a transaction, whose end frees PostgreSQL's copy.
    pub fn read() -> Self {
        // SAFETY: PostgreSQL gives an allocated array of `nelements` entries.
        unsafe {
            let data = &*pg_sys::GetLockStatusData();
            Self(std::slice::from_raw_parts(data.locks, data.nelements as usize).to_vec())
        }
    }

    /// A process that holds the lock in a conflicting mode, or else waits for such a mode. A prepared transaction is 0.
    pub fn process_in_the_way(&self, lock: AwaitedLock) -> Option<i32> {
        // SAFETY: both modes come from PostgreSQL.
        let conflicts = |mode| unsafe { pg_sys::DoLockModesConflict(mode, lock.mode) };
        let entries = || self.0.iter().filter(|entry| AwaitedLock::with_tag(entry.locktag, lock.mode) == lock);
        let modes = || 1..=pg_sys::AccessExclusiveLock as pg_sys::LOCKMODE;
        let holder = entries().find(|entry| modes().any(|mode| entry.holdMask & (1 << mode) != 0 && conflicts(mode)));
        holder.or_else(|| entries().find(|entry| conflicts(entry.waitLockMode))).map(|entry| entry.leaderPid)
    }
}

/// Runs `work`, which must catch its errors. Also gives the last lock that it was seen to wait for.
pub fn watch<T>(work: impl FnOnce() -> T) -> (T, Option<AwaitedLock>) {
    // SAFETY: the timer is this module's own, and its handler's state is used only while it is stopped.
    unsafe {
        let timer = TIMER.with(|timer| *timer.get_or_init(|| compat::register_timeout(compat::ANY_FREE_TIMER, look)));
        LAST_SEEN = None;
        let first = Timestamp::now().plus(Duration::from_millis(PERIOD_MS as u64));
        compat::enable_timeout_every(timer, first.0, PERIOD_MS);
        let value = work();
        compat::disable_timeout(timer, false);
        (value, LAST_SEEN)
    }
}

extern "C-unwind" fn look() {
    if let Some(lock) = AwaitedLock::now() {
        // SAFETY: nothing else uses the value while the timer runs.
        unsafe { LAST_SEEN = Some(lock) }
    }
}
