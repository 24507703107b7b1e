//! Scans of a table's tuples without the executor, as PostgreSQL reads its own catalogs.

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, ScanKeyData};

/// The condition that a column, counted from 1, compares to `value` as the strategy of a B-tree says. `function` is the
/// OID of the function that makes this comparison for the column's type.
pub fn key(column: i16, strategy: u32, function: u32, value: Datum) -> ScanKeyData {
    let mut key = ScanKeyData::default();
    // SAFETY: the value is not read yet, and a function that does not exist is an error.
    unsafe { pg_sys::ScanKeyInit(&mut key, column, strategy as u16, function.into(), value) };
    key
}

/// Keeps the table open, under `ACCESS SHARE`, while `read` runs.
pub fn with_table<T>(table: Oid, read: impl FnOnce(pg_sys::Relation) -> T) -> T {
    let lock = pg_sys::AccessShareLock as i32;
    // SAFETY: a table that does not exist is an error. If `read` fails, the abort closes the table.
    unsafe {
        let table = pg_sys::table_open(table, lock);
        let result = read(table);
        pg_sys::table_close(table, lock);
        result
    }
}

/// Visits the tuples that meet the keys, for as long as `visit` returns true, and tells whether it always did. A tuple
/// is valid only during its visit. A null snapshot stands for the one that catalogs are read under.
///
/// # Safety
/// The table is open. The keys fit its columns, and those of the index if there is one.
pub unsafe fn each_tuple(
    table: pg_sys::Relation,
    index: Option<Oid>,
    snapshot: pg_sys::Snapshot,
    keys: &mut [ScanKeyData],
    visit: impl FnMut(HeapTuple) -> bool,
) -> bool {
    // SAFETY: promised by the caller.
    unsafe { each_tuple_from(End::First, table, index, snapshot, keys, visit) }
}

/// The end of an index at which a scan starts.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    First,
    /// An index has the versions of one row in the order of the table, so the newest is mostly the last. A scan that
    /// starts here finds it without reading the dead versions that an old snapshot keeps.
    Last,
}

/// Works like [`each_tuple`], from one end of the index. Without an index, the tuples come in no order.
///
/// # Safety
/// As for [`each_tuple`].
pub unsafe fn each_tuple_from(
    end: End,
    table: pg_sys::Relation,
    index: Option<Oid>,
    snapshot: pg_sys::Snapshot,
    keys: &mut [ScanKeyData],
    mut visit: impl FnMut(HeapTuple) -> bool,
) -> bool {
    let count = keys.len() as i32;
    // SAFETY: promised by the caller. The scan is ended here, or else by the abort.
    unsafe {
        let scan = pg_sys::systable_beginscan(
            table,
            index.unwrap_or_default(),
            index.is_some(),
            snapshot,
            count,
            keys.as_mut_ptr(),
        );
        let goes_backward = end == End::Last && !(*scan).irel.is_null();
        let mut goes_on = true;
        while goes_on {
            let tuple = if goes_backward {
                pg_sys::systable_getnext_ordered(scan, pg_sys::ScanDirection::BackwardScanDirection)
            } else {
                pg_sys::systable_getnext(scan)
            };
            if tuple.is_null() {
                break;
            }
            goes_on = visit(tuple);
        }
        pg_sys::systable_endscan(scan);
        goes_on
    }
}
