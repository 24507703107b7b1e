//! Deletes the batches that every reader has passed.
//!
//! A new reader holds the log's lock in shared mode from before its snapshot until its frontier has committed.
//! Trimming takes that lock exclusively, and only if it is free. So it never deletes what such a reader will need.
//!
//! Example: the log has batches of the transactions 10, 11 and 12. One reader has passed all three, and the other only
//! 10 and 12, because 11 was still running. Trimming deletes the batches of 10 and 12.

use super::large_values;
use super::log::Log;
use super::raw::batch::{self, Batch};
use super::watermark::TrimWatermark;
use crate::catalog::readers::{self, Subscription};
use crate::catalog::{self, named_locks, watermarks};
use crate::error::Result;
use crate::frontier::{Frontier, Position, Xid};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// A larger log is not searched to see whether it is empty.
const FEW_PAGES: u64 = 16;

/// Of the trimmings in which a backend deletes something, the first saves its watermark, and then one in this many.
const TRIMS_FOR_EACH_SAVE: u64 = 16;

/// What this backend knows from its last trimming of a log.
#[derive(Clone, Default)]
struct LastTrim {
    watermark: TrimWatermark,
    xid: Option<Xid>,
    /// How many of its trimmings have deleted something.
    deleting_trims: u64,
}

thread_local! {
    /// By the log's table.
    static LAST_TRIMS: RefCell<BTreeMap<Relation, LastTrim>> = RefCell::default();
}

struct Trimmed {
    watermark: TrimWatermark,
    has_deleted: bool,
    /// Whether a batch of the current transaction was deleted.
    took_own_batch: bool,
}

impl Log {
    /// Never waits: what cannot be deleted now is left for the next call.
    pub fn trim(self) -> Result<()> {
        let lock = named_locks::log(self.source);
        if !lock.try_take(LockMode::Exclusive) {
            return Ok(());
        }
        let table = self.table()?;
        // Most dimensions never change, and their logs have many readers to look up.
        if table.pages() == 0 {
            lock.release(LockMode::Exclusive);
            return Ok(());
        }
        let subscriptions = readers::subscriptions_to(self.id)?;
        let frontiers: Vec<&Frontier> =
            subscriptions.iter().filter_map(|subscription| subscription.frontier.as_ref()).collect();
        let last = match LAST_TRIMS.with_borrow(|trims| trims.get(&table).cloned()) {
            Some(last) => last,
            None => LastTrim { watermark: TrimWatermark(watermarks::of(table)?), ..LastTrim::default() },
        };
        let has_trimmed_before = last.xid.is_some() && last.xid == transaction::xid_if_any();

        let trimmed = snapshot::with(SnapshotKind::Latest, || delete_passed(table, &last.watermark, &frontiers));
        if let Some(slowest) = frontiers.iter().min_by_key(|frontier| frontier.limit()) {
            snapshot::with(SnapshotKind::Latest, || delete_addressed(table, slowest, &subscriptions))?;
        }
        let era = catalog::era()?;
        snapshot::with(SnapshotKind::Latest, || large_values::trim(table, era));

        // What this transaction has deleted before was not found now, but comes back if the transaction aborts.
        let watermark = if has_trimmed_before { last.watermark } else { trimmed.watermark };
        if trimmed.has_deleted
            && last.deleting_trims.is_multiple_of(TRIMS_FOR_EACH_SAVE)
            && let Some(frontier) = &watermark.0
        {
            watermarks::save(table, frontier)?;
        }
        let deleting_trims = last.deleting_trims + u64::from(trimmed.has_deleted);
        let last = LastTrim { watermark, xid: transaction::xid_if_any(), deleting_trims };
        LAST_TRIMS.with_borrow_mut(|trims| trims.insert(table, last));
        // A reader that starts from now on has passed all that has committed, but not this transaction.
        if !trimmed.took_own_batch {
            lock.release(LockMode::Exclusive);
        }
        Ok(())
    }

    /// Whether a quick look shows that the log has nothing that trimming could ever delete.
    pub fn is_plainly_empty(self) -> Result<bool> {
        let table = self.table()?;
        if table.pages() > FEW_PAGES {
            return Ok(false);
        }
        let mut is_empty = true;
        batch::scan(table, &TrimWatermark::default().ranges(Position::LAST), |_| {
            is_empty = false;
            false
        });
        Ok(is_empty && !large_values::has_expired(table, catalog::era()?))
    }
}

/// Deletes the batches above the watermark that all these frontiers have passed.
fn delete_passed(table: Relation, watermark: &TrimWatermark, frontiers: &[&Frontier]) -> Trimmed {
    let limit = frontiers.iter().map(|frontier| frontier.limit()).min().unwrap_or(Position::LAST);
    let own_xid = transaction::xid_if_any();
    let mut seen = snapshot::active();
    seen.running.extend(own_xid);
    let mut search = watermark.search(limit, seen);
    let mut has_deleted = false;
    let mut took_own_batch = false;
    batch::scan(table, &watermark.ranges(limit), |batch| {
        let position = batch.header.position;
        search.found(position);
        if frontiers.iter().all(|frontier| frontier.has_passed(position)) {
            took_own_batch |= Some(position.xid) == own_xid;
            has_deleted |= batch.delete();
        }
        true
    });
    Trimmed { watermark: search.into_watermark(), has_deleted, took_own_batch }
}

/// Deletes the batches that were for one reader alone, and that this reader has passed. A reader with nothing to read
/// does not move, so the `slowest` reader may never pass them.
fn delete_addressed(table: Relation, slowest: &Frontier, subscriptions: &[Subscription]) -> Result<()> {
    let addressees: Vec<&Subscription> =
        subscriptions.iter().filter(|subscription| subscription.needs_every_change).collect();
    if addressees.is_empty() {
        return Ok(());
    }
    let mut has_any = false;
    each_addressed(table, slowest, |_, _| {
        has_any = true;
        false
    });
    if !has_any {
        return Ok(());
    }
    for subscription in addressees.into_iter().filter(|subscription| subscription.reader.exists()) {
        let address = readers::address(subscription.reader)?;
        each_addressed(table, slowest, |addressee, batch| {
            if addressee != address {
                return true;
            }
            let is_read = subscription.frontier.as_ref().is_some_and(|own| own.has_passed(batch.header.position));
            if is_read {
                batch.delete();
            }
            is_read
        });
    }
    Ok(())
}

/// Visits the batches for one reader alone that are ahead of the `slowest`, each with that reader's id. Stops at a
/// change that the slowest reader has yet to read, because it will then move, and ordinary trimming takes the rest.
fn each_addressed(table: Relation, slowest: &Frontier, mut visit: impl FnMut(i32, &Batch) -> bool) {
    batch::scan(table, &slowest.ahead(), |batch| match batch.header.reader {
        Some(addressee) => visit(addressee, batch),
        None => !batch.has_changes() || slowest.has_passed(batch.header.position),
    })
}
