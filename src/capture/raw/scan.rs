//! Finds a log's batches by their positions.

use super::format::{Commit, is_position_index};
use super::stored::Batch;
use crate::frontier::Position;
use crate::pg::ffi::list;
use crate::pg::ffi::memory::Scratch;
use crate::pg::ffi::systable::{self, End};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot;
use pgrx::pg_sys::{self, HeapTuple, ScanKeyData};
use std::ops::RangeInclusive;

/// The numbers of a position's columns.
const ERA: i16 = 1;
const XID: i16 = 2;
const ORDINAL: i16 = 3;

/// Visits, in order, the batches in the ranges that the active snapshot sees, for as long as `visit` returns true. What
/// `visit` allocates is freed after each batch. The relation must be a log.
pub fn scan(log: Relation, ranges: &[RangeInclusive<Position>], mut visit: impl FnMut(&Batch) -> bool) {
    let mut scratch = Scratch::new();
    // SAFETY: the table is an open log, and each batch is visited before the scan moves on.
    log.with_pointer(|table| unsafe {
        let index = position_index(table);
        for range in ranges {
            // The scan keys leave out the ordinal, so they may find batches just outside the range.
            let mut visit_tuple = |tuple| {
                scratch.run(|| match Batch::new(table, tuple) {
                    Some(batch) if range.contains(&batch.header.position) => visit(&batch),
                    _ => true,
                })
            };
            for mut keys in scan_keys(range) {
                let goes_on = match index {
                    Some(_) => {
                        systable::each_tuple(table, index, snapshot::active_pointer(), &mut keys, &mut visit_tuple)
                    }
                    None => each_tuple_sorted(table, &mut keys, &mut visit_tuple),
                };
                if !goes_on {
                    return;
                }
            }
        }
    })
}

/// The commit of the transaction that wrote the batch at a position, if the active snapshot sees one. The relation must
/// be a log.
pub fn commit_of(log: Relation, position: Position) -> Option<Commit> {
    let equal = pg_sys::BTEqualStrategyNumber;
    let mut keys = [
        systable::key(ERA, equal, pg_sys::F_INT4EQ, position.era.into()),
        systable::key(XID, equal, pg_sys::F_XID8EQ, position.xid.into()),
    ];
    let mut commit = None;
    // SAFETY: the table is an open log, the keys are on the position, and each batch is read before the scan moves on.
    log.with_pointer(|table| unsafe {
        let index = position_index(table);
        systable::each_tuple_from(End::Last, table, index, snapshot::active_pointer(), &mut keys, |tuple| {
            commit = Batch::new(table, tuple).and_then(|batch| batch.header.commit);
            commit.is_none()
        })
    });
    commit
}

/// Reads the batch at a position, if it has been committed or is this transaction's own, and if the log still exists.
/// This takes neither a snapshot nor a predicate lock. The relation must be a log.
pub fn find_now<T>(log: Relation, position: Position, read: impl FnMut(&Batch) -> T) -> Option<T> {
    // SAFETY: the table is an open log.
    let search = |table| unsafe { find(table, &raw mut pg_sys::SnapshotSelfData, position, read) };
    log.with_share_lock(|| log.with_pointer(search)).flatten()
}

/// Reads the batch at a position, if the snapshot sees one.
///
/// # Safety
/// The table is an open log, and the snapshot is valid.
pub(super) unsafe fn find<T>(
    table: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    position: Position,
    mut read: impl FnMut(&Batch) -> T,
) -> Option<T> {
    let equal = pg_sys::BTEqualStrategyNumber;
    let mut keys = [
        systable::key(ERA, equal, pg_sys::F_INT4EQ, position.era.into()),
        systable::key(XID, equal, pg_sys::F_XID8EQ, position.xid.into()),
        systable::key(ORDINAL, equal, pg_sys::F_INT8EQ, position.ordinal.into()),
    ];
    let mut found = None;
    // SAFETY: promised by the caller. The keys are on the position, and the batch is read before the scan moves on.
    unsafe {
        systable::each_tuple_from(End::Last, table, position_index(table), snapshot, &mut keys, |tuple| {
            found = Batch::new(table, tuple).map(|batch| read(&batch));
            false
        });
    }
    found
}

/// A cancelled `REINDEX CONCURRENTLY` leaves an invalid index beside the one to use. A half restored log has none.
unsafe fn position_index(table: pg_sys::Relation) -> Option<pg_sys::Oid> {
    // SAFETY: callers pass an open log, and each index is open while it is examined.
    unsafe {
        let indexes = list::oids(pg_sys::RelationGetIndexList(table));
        indexes.into_iter().find(|index| Relation::new(index.to_u32()).with_pointer(|open| is_position_index(open)))
    }
}

/// Works like [`systable::each_tuple`], in the order of positions, for a log without an index. New batches fill the
/// holes that old ones left, so the table itself is in no order.
unsafe fn each_tuple_sorted(
    table: pg_sys::Relation,
    keys: &mut [ScanKeyData],
    mut visit: impl FnMut(HeapTuple) -> bool,
) -> bool {
    let mut found = Vec::new();
    // SAFETY: callers pass an open log, and keys on its first two columns. A tuple is visited while its buffer is
    // pinned.
    unsafe {
        systable::each_tuple(table, None, snapshot::active_pointer(), keys, |tuple| {
            if let Some(batch) = Batch::new(table, tuple) {
                found.push((batch.header.position, (*tuple).t_self));
            }
            true
        });
        found.sort_by_key(|&(position, _)| position);
        for (_, tid) in found {
            let mut tuple = pg_sys::HeapTupleData { t_self: tid, ..Default::default() };
            let mut buffer = 0;
            if !pg_sys::heap_fetch(table, snapshot::active_pointer(), &mut tuple, &mut buffer, false) {
                continue;
            }
            let goes_on = visit(&mut tuple);
            pg_sys::ReleaseBuffer(buffer);
            if !goes_on {
                return false;
            }
        }
    }
    true
}

/// The conditions of the scans that together cover a range. A range over several eras takes the rest of its first era,
/// the eras between, and the start of its last.
fn scan_keys(range: &RangeInclusive<Position>) -> Vec<Vec<ScanKeyData>> {
    use pg_sys::*;

    let first = range.start();
    let last = range.end();
    let in_era_of = |position: &Position| systable::key(ERA, BTEqualStrategyNumber, F_INT4EQ, position.era.into());
    let from_first = systable::key(XID, BTGreaterEqualStrategyNumber, F_XID8GE, first.xid.into());
    let up_to_last = systable::key(XID, BTLessEqualStrategyNumber, F_XID8LE, last.xid.into());
    if first.era == last.era {
        return vec![vec![in_era_of(first), from_first, up_to_last]];
    }
    let rest_of_first_era = vec![in_era_of(first), from_first];
    let after_first_era = systable::key(ERA, BTGreaterStrategyNumber, F_INT4GT, first.era.into());
    if *last == Position::LAST {
        return vec![rest_of_first_era, vec![after_first_era]];
    }
    let before_last_era = systable::key(ERA, BTLessStrategyNumber, F_INT4LT, last.era.into());
    vec![rest_of_first_era, vec![after_first_era, before_last_era], vec![in_era_of(last), up_to_last]]
}
