//! The processes to whose locks refreshes have given way, for `freshet.health`.
//!
//! A function, a trigger or a foreign key can need any lock. Only the worker that has waited for it knows which.

use crate::pg::relation::Relation;
use crate::pg::transaction::awaited::{AwaitedLock, LockTable};
use crate::pg::transaction::lock::Lock;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::collections::BTreeMap;
use std::time::Duration;

/// Reading the server's lock table holds up all other processes for a moment.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Each table takes an entry of the server's lock table, which the users' transactions need too.
const MOST_TABLES: usize = 250;

#[derive(Default)]
pub struct Blockers {
    /// Each table's lock, and the process that was in the way at the last look.
    awaited: BTreeMap<Relation, (AwaitedLock, Option<i32>)>,
    looked_at: TimePoint,
}

impl Blockers {
    pub fn note(&mut self, table: Relation, lock: AwaitedLock) {
        self.awaited.entry(table).or_insert((lock, None)).0 = lock;
    }

    pub fn forget(&mut self, tables: &[Relation]) {
        for table in tables {
            self.awaited.remove(table);
        }
    }

    /// Finds the process in the way of each lock, and forgets the locks that are free.
    pub fn look(&mut self, now: TimePoint) {
        if self.awaited.is_empty() || now.abs_diff(self.looked_at) < LOOK_EVERY {
            return;
        }
        self.looked_at = now;
        let Ok(lock_table) = worker::transaction(|| Ok(LockTable::read())) else { return };
        self.awaited.retain(|_, (lock, pid)| {
            *pid = lock_table.process_in_the_way(*lock);
            pid.is_some()
        });
    }

    pub fn status_locks(&self) -> impl Iterator<Item = Lock> {
        let known =
            self.awaited.iter().filter_map(|(table, &(_, pid))| Some(Lock::GaveWay { table: table.id(), pid: pid? }));
        known.take(MOST_TABLES)
    }
}
