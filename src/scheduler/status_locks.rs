//! Locks that the scheduler holds only so that `freshet.health` can see what the scheduler lacks.

use crate::pg::transaction::lock::Lock;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct StatusLocks {
    held: BTreeSet<Lock>,
}

impl StatusLocks {
    /// Holds these locks and releases all others. A lock that is not free is left for the next call.
    pub fn hold_only(&mut self, mut wanted: BTreeSet<Lock>) {
        for lock in self.held.difference(&wanted) {
            lock.let_go();
        }
        wanted.retain(|lock| self.held.contains(lock) || lock.try_hold());
        self.held = wanted;
    }
}
