//! The tables whose refreshes need a lock that another process has.
//!
//! No worker is sent to wait for such a lock, or to repeat the writes that come before it. The scheduler tries the lock
//! without waiting, which costs almost nothing. So a table is refreshed again soon after the lock is free, however long
//! that takes.

use super::constants::TICK;
use crate::pg::relation::Relation;
use crate::pg::transaction::awaited::AwaitedLock;
use crate::timing::tables::TimePoint;
use crate::timing::waves::{Step, Waves};
use std::collections::BTreeMap;
use std::time::Duration;

/// After this long a refresh is tried anyway, because it may no longer need the lock.
const LONGEST_BLOCK: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct BlockedTables {
    /// Each table's lock, and since when the table has waited for it.
    locks: BTreeMap<Relation, (AwaitedLock, TimePoint)>,
    tried_at: TimePoint,
}

impl BlockedTables {
    /// Holds the table back if the lock is out of reach, and tells whether it is.
    pub fn block(&mut self, waves: &mut Waves<Relation>, table: Relation, lock: AwaitedLock, now: TimePoint) -> bool {
        if !lock.is_out_of_reach() {
            return false;
        }
        self.locks.insert(table, (lock, now));
        waves.change_pace(table, |pace| pace.is_blocked = true);
        true
    }

    /// Holds back each table of the step that has a locked source, and tells whether there is one.
    pub fn block_on_sources(&mut self, waves: &mut Waves<Relation>, step: &Step<Relation>, now: TimePoint) -> bool {
        let mut is_any_blocked = false;
        for &table in &step.tables {
            let mut locks = waves.sources(table).iter().map(|source| AwaitedLock::to_read(source.id()));
            if let Some(lock) = locks.find(|lock| lock.is_out_of_reach()) {
                is_any_blocked |= self.block(waves, table, lock, now);
            }
        }
        is_any_blocked
    }

    /// Lets the tables go on whose locks are free.
    pub fn release(&mut self, waves: &mut Waves<Relation>, now: TimePoint) {
        if now.abs_diff(self.tried_at) < TICK / 2 {
            return;
        }
        self.tried_at = now;
        self.locks.retain(|&table, (lock, since)| {
            let is_blocked = now.abs_diff(*since) < LONGEST_BLOCK && lock.is_out_of_reach();
            if !is_blocked {
                waves.change_pace(table, |pace| pace.is_blocked = false);
            }
            is_blocked
        });
    }
}
