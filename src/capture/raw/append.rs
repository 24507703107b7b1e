//! Adds a batch to a log. Every captured transaction pays for this.

use super::format::{CHANGES, Header, ROWS, is_position_index};
use super::packed::Packed;
use crate::pg::ffi::layout::{self, Layout};
use crate::pg::ffi::{list, unguarded};
use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, Datum};
use smallvec::SmallVec;

/// The elements of an array. Those of a small transaction stay off the heap.
type Elements = SmallVec<[Datum; 8]>;

/// Each change is a code of the caller's, and a row that was packed for this log. Does nothing if the log has been
/// dropped.
pub fn append<'a>(log: Relation, header: &Header, changes: impl Iterator<Item = &'a (i64, Packed)>) {
    let (count, _) = changes.size_hint();
    let mut words = Elements::with_capacity(count);
    let mut rows = Elements::with_capacity(count);
    for (code, row) in changes {
        words.push((*code).into());
        for key in &row.left_out {
            words.extend(key.to_words().map(Datum::from));
        }
        rows.push(row.datum());
    }
    append_arrays(log, header, &mut words, &mut rows);
}

/// Adds a batch that has no rows, and these numbers in place of codes.
pub fn append_numbers(log: Relation, header: &Header, numbers: &[i64]) {
    let mut words: Elements = numbers.iter().map(|&number| number.into()).collect();
    append_arrays(log, header, &mut words, &mut []);
}

/// The words are of type `bigint`, and the rows were packed for this log.
fn append_arrays(log: Relation, header: &Header, words: &mut [Datum], rows: &mut [Datum]) {
    // SAFETY: any OID may be tried.
    let table = unsafe { pg_sys::try_relation_open(log.oid(), pg_sys::RowExclusiveLock as i32) };
    if table.is_null() {
        return;
    }
    // SAFETY: an open relation has a descriptor.
    let layout = unsafe { Layout::from_raw(&(*table).rd_att) };
    let array_type = layout.attribute(ROWS).atttypid;
    let header_cells = header.to_cells();
    let (mut values, mut nulls) =
        layout::split((0..layout.width()).map(|index| header_cells.get(index).copied().flatten()));
    let word_count = words.len() as i32;
    let row_count = rows.len() as i32;
    let alignment = pg_sys::TYPALIGN_DOUBLE as _;

    // SAFETY: the table has the columns of a log, the rows were packed as its row type, and the closure owns nothing
    // that has to be dropped.
    unsafe {
        pg_sys::ffi::pg_guard_ffi_boundary(|| {
            let codes = unguarded::construct_array(words.as_mut_ptr(), word_count, pg_sys::INT8OID, 8, true, alignment);
            let row_type = unguarded::get_element_type(array_type);
            let rows = unguarded::construct_array(rows.as_mut_ptr(), row_count, row_type, -1, false, alignment);
            for (index, array) in [(CHANGES, codes), (ROWS, rows)] {
                values[index] = array.into();
                nulls[index] = false;
            }
            let tuple = unguarded::heap_form_tuple(layout.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr());
            unguarded::pfree(codes.cast());
            unguarded::pfree(rows.cast());

            // Just before the commit no snapshot is active, and storing a value out of line asks for one.
            let needs_snapshot = !unguarded::ActiveSnapshotSet();
            if needs_snapshot {
                unguarded::PushActiveSnapshot(unguarded::GetTransactionSnapshot());
            }
            insert(table, tuple, &mut values, &mut nulls);
            if needs_snapshot {
                unguarded::PopActiveSnapshot();
            }
            unguarded::pfree(tuple.cast());
            unguarded::relation_close(table, pg_sys::NoLock as i32);
        })
    }
}

/// Inserts the tuple and indexes it. A position is unique by the way it is made, so its index need not check that. Only
/// a restore, a concurrent `REINDEX` or a superuser gives a log other indexes, or none. PostgreSQL's slower way for
/// catalogs handles those cases.
///
/// # Safety
/// Needs a guard. The table is a log that is open for writing, and the tuple is its own, made of these values.
unsafe fn insert(table: pg_sys::Relation, tuple: pg_sys::HeapTuple, values: &mut [Datum], nulls: &mut [bool]) {
    // SAFETY: the position index is a B-tree on the first columns, and a B-tree reads no `IndexInfo`.
    unsafe {
        let indexes = unguarded::RelationGetIndexList(table);
        let only = if let [only] = list::cells(indexes) { Some(only.oid_value) } else { None };
        unguarded::list_free(indexes);
        let Some(only) = only else { return unguarded::CatalogTupleInsert(table, tuple) };
        let index = unguarded::index_open(only, pg_sys::RowExclusiveLock as i32);
        if !is_position_index(index) {
            unguarded::index_close(index, pg_sys::NoLock as i32);
            return unguarded::CatalogTupleInsert(table, tuple);
        }
        unguarded::simple_heap_insert(table, tuple);
        unguarded::index_insert(
            index,
            values.as_mut_ptr(),
            nulls.as_mut_ptr(),
            &raw mut (*tuple).t_self,
            table,
            pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO,
            false,
            std::ptr::null_mut(),
        );
        unguarded::index_close(index, pg_sys::NoLock as i32);
    }
}
