//! A relation's place among partitions and inheritance children.

use super::class::{Relation, RelationKind};
use crate::pg::ffi::{compat, list};
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;

impl Relation {
    fn inheritors(self, lock: u32) -> Vec<Self> {
        if !self.exists() {
            return Vec::new();
        }
        // SAFETY: the result is a list of OIDs.
        unsafe { list::oids(compat::inheritors(self.oid(), lock as i32, std::ptr::null_mut())) }
            .into_iter()
            .filter_map(Self::from_oid)
            .collect()
    }

    /// The relation, then its partitions or children at every depth.
    pub fn tree(self) -> Vec<Self> {
        self.inheritors(pg_sys::NoLock)
    }

    /// The parts of its tree that hold rows.
    pub fn leaves(self) -> Vec<Self> {
        self.tree().into_iter().filter(|part| part.kind() == RelationKind::Table).collect()
    }

    /// As [`Self::tree`], with each of them locked.
    pub fn lock_tree(self, mode: LockMode) -> Vec<Self> {
        self.lock(mode);
        self.inheritors(mode as u32)
    }

    /// The relation, then the tables that it is a partition of. One that is being detached still counts.
    pub fn lineage(self) -> Vec<Self> {
        let parent = |part: &Self| {
            part.class(|class| class.relispartition).filter(|&it| it)?;
            // SAFETY: a partition has a parent.
            Self::from_oid(unsafe { compat::parent(part.oid(), true) })
        };
        std::iter::successors(Some(self), parent).collect()
    }
}
