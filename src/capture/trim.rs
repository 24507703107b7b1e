//! Deletes what every reader has passed.

use super::log::Log;
use super::raw::batch::{self, Batch};
use super::watermark::TrimWatermark;
use crate::catalog::named_locks;
use crate::catalog::readers::{self, Subscription};
use crate::error::Result;
use crate::frontier::{Frontier, Position, Xid};
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use std::cell::RefCell;
use std::collections::BTreeMap;

const FEW_PAGES: u32 = 16;

thread_local! {
    /// By the log's table, each with the transaction in which this backend last trimmed it.
    static FLOORS: RefCell<BTreeMap<Relation, (TrimWatermark, Option<Xid>)>> = RefCell::default();
}

impl Log {
    /// Never waits: what it cannot delete now is left for the next call.
    pub fn trim(self) -> Result<()> {
        let lock = named_locks::log(self.source);
        if !lock.try_take(LockMode::Exclusive) {
            return Ok(());
        }
        let subscriptions = readers::subscriptions_to(self.id)?;
        let frontiers: Vec<&Frontier> = subscriptions.iter().filter_map(|it| it.frontier.as_ref()).collect();
        let limit = frontiers.iter().map(|it| it.limit()).min().unwrap_or(Position::LAST);
        let (table, own, mut took_own) = (self.table()?, transaction::xid_if_any(), false);
        let (floor, trimmer) = FLOORS.with_borrow(|floors| floors.get(&table).cloned()).unwrap_or_default();
        let raised = snapshot::with(SnapshotKind::Latest, || {
            let mut seen = snapshot::active();
            seen.running.extend(own);
            let mut search = floor.search(limit, seen);
            batch::scan(table, &floor.ranges(limit), |batch| {
                search.found(batch.header.position);
                if frontiers.iter().all(|frontier| frontier.has_passed(batch.header.position)) {
                    took_own |= Some(batch.header.position.xid) == own;
                    batch.delete();
                }
                true
            });
            search.into_floor()
        });
        if let Some(slowest) = frontiers.iter().min_by_key(|it| it.limit()) {
            snapshot::with(SnapshotKind::Latest, || trim_addressed(table, slowest, &subscriptions))?;
        }
        // What this transaction has deleted before was not found, but comes back if it aborts.
        let floor = if own.is_some() && own == trimmer { floor } else { raised };
        FLOORS.with_borrow_mut(|floors| floors.insert(table, (floor, transaction::xid_if_any())));
        // A reader that starts from now on has passed all that has committed, but not this transaction.
        if !took_own {
            lock.release(LockMode::Exclusive);
        }
        Ok(())
    }

    /// Whether a quick look shows that it has nothing that trimming could ever delete.
    pub fn is_plainly_empty(self) -> Result<bool> {
        let (table, mut is_empty) = (self.table()?, true);
        if batch::pages(table) > FEW_PAGES {
            return Ok(false);
        }
        batch::scan(table, &TrimWatermark::default().ranges(Position::LAST), |_| {
            is_empty = false;
            false
        });
        Ok(is_empty)
    }

    /// The reader whose frontier is oldest.
    pub fn slowest_reader(self) -> Result<Option<Relation>> {
        let placed = readers::subscriptions_to(self.id)?.into_iter().filter_map(|it| Some((it.frontier?, it.reader)));
        Ok(placed
            .min_by_key(|(frontier, _)| (frontier.reader.era, frontier.snapshot.xmax, frontier.reader))
            .map(|(_, reader)| reader))
    }
}

/// Deletes the batches that were for one reader alone, and that it has passed. A reader with nothing to read does not
/// move, so the `slowest` may never pass them. If it has something, they are left for when it has read that.
fn trim_addressed(log: Relation, slowest: &Frontier, subscriptions: &[Subscription]) -> Result<()> {
    let each_addressed = |visit: &mut dyn FnMut(i32, &Batch) -> bool| {
        batch::scan(log, &slowest.ahead(), |batch| match batch.header.reader {
            Some(reader) => visit(reader, batch),
            None => batch.changes().is_empty() || slowest.has_passed(batch.header.position),
        })
    };
    let (addressees, mut has_any) = (|| subscriptions.iter().filter(|it| it.needs_every_change), false);
    if addressees().next().is_some() {
        each_addressed(&mut |_, _| {
            has_any = true;
            false
        });
    }
    for it in addressees().filter(|it| has_any && it.reader.exists()) {
        let address = readers::address(it.reader)?;
        each_addressed(&mut |reader, batch| {
            let is_read = it.frontier.as_ref().is_some_and(|it| it.has_passed(batch.header.position));
            if reader == address && is_read {
                batch.delete();
            }
            reader != address || is_read
        });
    }
    Ok(())
}
