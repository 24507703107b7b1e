//! Locks that the scheduler holds only so that `freshet.health` can see what it lacks.

use crate::pg::transaction::lock::Lock;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct StatusLocks(BTreeSet<Lock>);

impl StatusLocks {
    /// Takes down all others.
    pub fn show(&mut self, wanted: impl IntoIterator<Item = Lock>) {
        let wanted: BTreeSet<Lock> = wanted.into_iter().collect();
        self.0.difference(&wanted).for_each(|lock| lock.let_go());
        self.0 = wanted.into_iter().filter(|lock| self.0.contains(lock) || lock.try_hold()).collect();
    }
}
