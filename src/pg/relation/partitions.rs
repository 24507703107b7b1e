//! A relation's place among partitions and inheritance children.

use super::class::{Relation, RelationKind};
use crate::pg::ffi::{compat, list};
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;

impl Relation {
    /// The relation, then its partitions or children at every depth. Empty if the relation has been dropped.
    pub fn tree(self) -> Vec<Self> {
        self.inheritors(pg_sys::NoLock)
    }

    /// Works like [`Self::tree`], with each of them locked.
    pub fn lock_tree(self, mode: LockMode) -> Vec<Self> {
        self.lock(mode);
        self.inheritors(mode as u32)
    }

    /// The parts of the tree that hold rows.
    pub fn leaves(self) -> Vec<Self> {
        self.tree().into_iter().filter(|part| part.kind() == RelationKind::Table).collect()
    }

    /// The relation, then the tables that it is a partition of. A partition that is being detached still counts.
    pub fn lineage(self) -> Vec<Self> {
        std::iter::successors(Some(self), |part| part.partition_parent()).collect()
    }

    fn partition_parent(self) -> Option<Self> {
        let is_partition = self.class(|class| class.relispartition)?;
        if !is_partition {
            return None;
        }
        let even_if_detached = true;
        // SAFETY: a partition has a parent.
        Self::from_oid(unsafe { compat::parent(self.oid(), even_if_detached) })
    }

    fn inheritors(self, lock: u32) -> Vec<Self> {
        if !self.exists() {
            return Vec::new();
        }
        // SAFETY: the result is a list of OIDs.
        let oids = unsafe { list::oids(compat::inheritors(self.oid(), lock as i32, std::ptr::null_mut())) };
        oids.into_iter().filter_map(Self::from_oid).collect()
    }
}
