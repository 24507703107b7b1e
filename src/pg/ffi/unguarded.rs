//! The functions that every captured transaction or a signal handler calls, without the guard that pgrx puts around
//! each.
//!
//! Each guard costs a `setjmp`, and has its own copy of the code that handles an error. A small transaction runs that
//! code once, so it is not in the processor's cache. The functions that can raise an error must be called inside one
//! `pg_guard_ffi_boundary`, from frames that have nothing to drop.

use pgrx::pg_sys::{self, ArrayType, Datum, HeapTuple, IndexUniqueCheck, LOCKMODE, Oid, Relation, TupleDesc};
use std::ffi::{c_char, c_int, c_void};

unsafe extern "C-unwind" {
    // These raise no error.
    pub fn ActiveSnapshotSet() -> bool;
    pub fn CheckDeadLockAlert();
    pub fn GetCurrentSubTransactionId() -> pg_sys::SubTransactionId;
    pub fn GetCurrentTimestamp() -> pg_sys::TimestampTz;

    // These can raise an error.
    pub fn CatalogTupleInsert(table: Relation, tuple: HeapTuple);
    pub fn GetTransactionSnapshot() -> pg_sys::Snapshot;
    pub fn PopActiveSnapshot();
    pub fn PushActiveSnapshot(snapshot: pg_sys::Snapshot);
    pub fn RelationGetIndexList(table: Relation) -> *mut pg_sys::List;
    pub fn construct_array(
        elements: *mut Datum,
        count: c_int,
        of: Oid,
        length: c_int,
        by_value: bool,
        alignment: c_char,
    ) -> *mut ArrayType;
    pub fn get_element_type(array: Oid) -> Oid;
    pub fn heap_form_tuple(layout: TupleDesc, values: *mut Datum, nulls: *mut bool) -> HeapTuple;
    pub fn index_close(index: Relation, lock: LOCKMODE);
    pub fn index_insert(
        index: Relation,
        values: *mut Datum,
        nulls: *mut bool,
        tid: pg_sys::ItemPointer,
        table: Relation,
        check: IndexUniqueCheck::Type,
        is_unchanged: bool,
        info: *mut pg_sys::IndexInfo,
    ) -> bool;
    pub fn index_open(index: Oid, lock: LOCKMODE) -> Relation;
    pub fn list_free(list: *mut pg_sys::List);
    pub fn pfree(pointer: *mut c_void);
    pub fn relation_close(relation: Relation, lock: LOCKMODE);
    pub fn simple_heap_insert(table: Relation, tuple: HeapTuple);
}
