//! Locking a relation, and what this transaction's locks tell of its own work.

use super::class::Relation;
use crate::error::Result;
use crate::pg::backend::database::Database;
use crate::pg::ffi::compat;
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;

impl Relation {
    /// Locks the relation until the transaction ends. It may have been dropped during the wait.
    pub fn lock(self, mode: LockMode) {
        // SAFETY: any OID may be locked.
        unsafe { pg_sys::LockRelationOid(self.oid(), mode as i32) }
    }

    pub fn try_lock(self, mode: LockMode) -> bool {
        // SAFETY: any OID may be locked.
        unsafe { pg_sys::ConditionalLockRelationOid(self.oid(), mode as i32) }
    }

    /// Keeps DDL off the relation while `work` runs. `None` if the relation has been dropped.
    pub fn with_share_lock<T>(self, work: impl FnOnce() -> T) -> Option<T> {
        self.lock(LockMode::AccessShare);
        let value = self.exists().then(work);
        // SAFETY: the lock was taken above.
        unsafe { pg_sys::UnlockRelationOid(self.oid(), LockMode::AccessShare as i32) };
        value
    }

    /// Works like [`Self::with_share_lock`], but gives `None` at once if DDL has locked one of the relations, or waits to.
    pub fn unless_locked<T>(relations: &[Self], work: impl FnOnce() -> T) -> Option<T> {
        let locked = relations.iter().take_while(|relation| relation.try_lock(LockMode::AccessShare)).count();
        let value = (locked == relations.len() && relations.iter().all(|relation| relation.exists())).then(work);
        for relation in &relations[..locked] {
            // SAFETY: the lock was taken above.
            unsafe { pg_sys::UnlockRelationOid(relation.oid(), LockMode::AccessShare as i32) };
        }
        value
    }

    /// Locks the relation against DDL. If another has taken its name during the wait, locks and gives that one.
    pub fn lock_by_name(self) -> Result<Self> {
        let name = self.name()?;
        self.lock(LockMode::AccessShare);
        match Self::find(&name) {
            Some(successor) if successor != self => successor.lock_by_name(),
            _ => Ok(self),
        }
    }

    pub(super) fn lock_tag(self) -> pg_sys::LOCKTAG {
        pg_sys::LOCKTAG {
            locktag_field1: Database::current().id(),
            locktag_field2: self.id(),
            locktag_field3: 0,
            locktag_field4: 0,
            locktag_type: pg_sys::LockTagType::LOCKTAG_RELATION as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        }
    }

    /// Whether this transaction holds a lock of exactly this mode on the relation.
    pub fn is_locked_by_me(self, mode: LockMode) -> bool {
        // SAFETY: the function reads this backend's own locks.
        unsafe { compat::holds_lock(&self.lock_tag(), mode as i32) }
    }

    /// Whether this transaction has locked the table or a partition as a write, DDL or maintenance does.
    pub fn is_locked_by_me_for_changes(self) -> bool {
        let modes = [
            LockMode::RowExclusive,
            LockMode::ShareUpdateExclusive,
            LockMode::Share,
            LockMode::ShareRowExclusive,
            LockMode::Exclusive,
            LockMode::AccessExclusive,
        ];
        self.tree().into_iter().any(|part| modes.into_iter().any(|mode| part.is_locked_by_me(mode)))
    }

    /// Trades the current subtransaction's `ACCESS EXCLUSIVE` for `SHARE ROW EXCLUSIVE`, which lets queries in.
    pub fn let_queries_in(self) {
        self.lock(LockMode::ShareRowExclusive);
        let is_for_session = false;
        // SAFETY: releasing a lock that the subtransaction does not hold only warns.
        let release =
            || unsafe { pg_sys::LockRelease(&self.lock_tag(), LockMode::AccessExclusive as i32, is_for_session) };
        // PostgreSQL counts how often the lock was taken.
        while self.is_locked_by_me(LockMode::AccessExclusive) && release() {}
    }

    /// Whether this transaction has run a statement that writes to the table by its name.
    pub fn has_been_target(self) -> bool {
        self.is_locked_by_me(LockMode::RowExclusive)
    }

    /// Whether a statement of this transaction has written to the table, and its triggers may not have fired yet.
    pub fn is_being_written(self) -> bool {
        if !self.has_been_target() {
            return false;
        }
        // One reference is that of `with` itself.
        let is_open_elsewhere = self.with(|relation| relation.rd_refcnt > 1);
        // SAFETY: any OID may be asked about.
        is_open_elsewhere || (is_in_trigger() && unsafe { pg_sys::AfterTriggerPendingOnRel(self.oid()) })
    }
}

fn is_in_trigger() -> bool {
    // SAFETY: `pg_trigger_depth` takes nothing and gives an integer.
    let depth = unsafe { pgrx::direct_function_call::<i32>(pg_sys::pg_trigger_depth, &[]) };
    depth.is_some_and(|depth| depth > 0)
}
