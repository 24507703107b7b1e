//! Single rows of freshet's own tables, read and written by key under the active snapshot.
//!
//! Every refresh does this a dozen times, and starting the executor costs ten times as much as a search.

use crate::error::{Error, Result};
use crate::pg::backend::spi::{Parameter, Row};
use crate::pg::ffi::layout::{self, Layout};
use crate::pg::ffi::memory::Scratch;
use crate::pg::ffi::systable::{self, End};
use crate::pg::ffi::{compat, list};
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot;
use pgrx::{PgRelation, pg_sys};

/// A column's name, and a value of its type.
pub type ColumnValue<'a> = (&'static str, &'a dyn Parameter);

fn open(table: Relation, mode: LockMode) -> PgRelation {
    // SAFETY: a relation that does not exist is an error. It is closed with the lock kept.
    unsafe { PgRelation::from_pg_owned(pg_sys::table_open(table.oid(), mode as i32)) }
}

/// The position of a field's column in the table, and its value as a cell.
fn locate(table: &PgRelation, (name, value): ColumnValue) -> Result<(usize, layout::Cell)> {
    let layout = Layout::of_relation(table);
    let (of, cell) = value.typed();
    match layout.position(name) {
        Some(position) if layout.attribute(position).atttypid == of => Ok((position, cell)),
        _ => Err(Error::internal(format!("the catalog has no column {name} of the expected type"))),
    }
}

/// An index of the table whose first column has this number.
fn index_led_by(table: &PgRelation, column: i16) -> Option<pg_sys::Oid> {
    // SAFETY: the table is open and locked, so each of its indexes has a row in the cache. That row is read before it
    // is released.
    unsafe {
        list::oids(pg_sys::RelationGetIndexList(table.as_ptr())).into_iter().find(|&index| {
            let row = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::INDEXRELID as i32, index.into());
            let form = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_index>(row);
            // A cancelled `REINDEX CONCURRENTLY` leaves an invalid index, which lacks rows.
            let fits = form.indisvalid && form.indkey.values.as_slice(1)[0] == column;
            pg_sys::ReleaseSysCache(row);
            fits
        })
    }
}

/// Visits the rows that have this key, from one end of the index, for as long as `visit` says to go on.
fn search(table: &PgRelation, key: ColumnValue, end: End, mut visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
    Scratch::new().run(|| {
        let (position, value) = locate(table, key)?;
        let key_type = Layout::of_relation(table).attribute(position).atttypid;
        assert!([pg_sys::INT4OID, pg_sys::REGCLASSOID].contains(&key_type));
        let value = value.unwrap_or(pg_sys::Datum::null());
        let column = position as i16 + 1;
        let index = index_led_by(table, column);
        let mut keys = [systable::key(column, pg_sys::BTEqualStrategyNumber, pg_sys::F_INT4EQ, value)];
        let mut outcome = Ok(true);
        // SAFETY: the key is four bytes that are equal only if identical, and each row is read before the scan moves
        // on.
        unsafe {
            systable::each_tuple_from(end, table.as_ptr(), index, pg_sys::GetActiveSnapshot(), &mut keys, |tuple| {
                outcome = visit(&Row::new(tuple, table.rd_att));
                matches!(outcome, Ok(true))
            });
        }
        outcome?;
        Ok(())
    })
}

/// Reads the row with this key that is nearest to one end of the index.
fn one<T>(
    table: &PgRelation,
    key: ColumnValue,
    end: End,
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Option<T>> {
    let mut found = None;
    search(table, key, end, |row| {
        found = Some(read(row)?);
        Ok(false)
    })?;
    Ok(found)
}

/// Visits the rows that have this key, for as long as `visit` says to go on. The key is an `integer` or a `regclass`
/// that leads an index.
pub fn each(table: Relation, key: ColumnValue, visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
    search(&open(table, LockMode::AccessShare), key, End::First, visit)
}

/// Like [`each`], and reads all the rows.
pub fn find<T>(table: Relation, key: ColumnValue, mut read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    let mut rows = Vec::new();
    each(table, key, |row| {
        rows.push(read(row)?);
        Ok(true)
    })?;
    Ok(rows)
}

/// Like [`find`], but reads only the row that the index has first.
pub fn first<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
    one(&open(table, LockMode::AccessShare), key, End::First, read)
}

/// Like [`find`], but reads only the row that the index has last. For a unique key, this passes by the dead versions.
pub fn last<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
    one(&open(table, LockMode::AccessShare), key, End::Last, read)
}

/// The row with these fields in place of its own.
fn with_fields(table: &PgRelation, mut cells: layout::Cells, fields: &[ColumnValue]) -> Result<pg_sys::HeapTuple> {
    for &field in fields {
        let (index, cell) = locate(table, field)?;
        cells[index] = cell;
    }
    let (mut values, mut nulls) = layout::split(cells);
    // SAFETY: there is a cell of the right type for each column.
    Ok(unsafe { pg_sys::heap_form_tuple(table.rd_att, values.as_mut_ptr(), nulls.as_mut_ptr()) })
}

/// Sets these fields in the row with this key, and tells whether there is such a row. The caller holds a lock that
/// keeps others from changing the row. The fields change no key.
pub fn update(table: Relation, key: ColumnValue, fields: &[ColumnValue]) -> Result<bool> {
    let table = open(table, LockMode::RowExclusive);
    // SAFETY: each row is a visible one of this table, and its new version is made of its own cells.
    let replace = |row: &Row| unsafe {
        let tuple = with_fields(&table, Layout::of_relation(&table).deform((*row.tuple()).t_data), fields)?;
        replace_keeping_keys(&table, (*row.tuple()).t_self, tuple);
        Ok(())
    };
    let changed = one(&table, key, End::Last, replace)?;
    snapshot::see_own_writes();
    Ok(changed.is_some())
}

/// Works like `CatalogTupleUpdate`, without the check of unique keys. That check reads every dead version of the row.
///
/// # Safety
/// The table is open for writing, and has only plain indexes. The tuple is made for it, with the keys of the visible row
/// at `tid`.
unsafe fn replace_keeping_keys(table: &PgRelation, mut tid: pg_sys::ItemPointerData, tuple: pg_sys::HeapTuple) {
    let mut values = [pg_sys::Datum::null(); pg_sys::INDEX_MAX_KEYS as usize];
    let mut nulls = [false; pg_sys::INDEX_MAX_KEYS as usize];
    let mut update = compat::IndexesToUpdate::default();
    // SAFETY: promised by the caller. The arrays have room for any index, and all that is opened is closed.
    unsafe {
        let slot = pg_sys::MakeSingleTupleTableSlot(table.rd_att, &raw const pg_sys::TTSOpsHeapTuple);
        pg_sys::ExecStoreHeapTuple(tuple, slot, false);
        pg_sys::simple_table_tuple_update(table.as_ptr(), &mut tid, slot, pg_sys::GetActiveSnapshot(), &mut update);
        if update != compat::IndexesToUpdate::default() {
            let indexes = pg_sys::CatalogOpenIndexes(table.as_ptr());
            for position in 0..(*indexes).ri_NumIndices as usize {
                let info = *(*indexes).ri_IndexRelationInfo.add(position);
                if !(*info).ii_ReadyForInserts || !compat::needs_entry(update, &*info) {
                    continue;
                }
                pg_sys::FormIndexDatum(info, slot, std::ptr::null_mut(), values.as_mut_ptr(), nulls.as_mut_ptr());
                pg_sys::index_insert(
                    *(*indexes).ri_IndexRelationDescs.add(position),
                    values.as_mut_ptr(),
                    nulls.as_mut_ptr(),
                    &raw mut (*slot).tts_tid,
                    table.as_ptr(),
                    pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO,
                    false,
                    info,
                );
            }
            pg_sys::CatalogCloseIndexes(indexes);
        }
        pg_sys::ExecDropSingleTupleTableSlot(slot);
    }
}

/// Deletes the row that [`last`] would read. Gives false, and does not wait, if another transaction has changed it.
pub fn delete_unless_busy(table: Relation, key: ColumnValue) -> Result<bool> {
    let table = open(table, LockMode::RowExclusive);
    let no_crosscheck = std::ptr::null_mut();
    let waits = false;
    let mut failure = pg_sys::TM_FailureData::default();
    // SAFETY: the row is a visible one of this table.
    let outcome = one(&table, key, End::Last, |row| unsafe {
        let command = pg_sys::GetCurrentCommandId(true);
        let tid = &raw mut (*row.tuple()).t_self;
        Ok(pg_sys::heap_delete(table.as_ptr(), tid, command, no_crosscheck, waits, &mut failure, false))
    })?;
    Ok(outcome.is_none_or(|outcome| outcome == pg_sys::TM_Result::TM_Ok))
}

/// Adds a row with these fields. Its other columns are NULL.
pub fn insert(table: Relation, fields: &[ColumnValue]) -> Result<()> {
    let table = open(table, LockMode::RowExclusive);
    let nulls = layout::Cells::from_elem(None, Layout::of_relation(&table).width());
    Scratch::new().run(|| -> Result<()> {
        let tuple = with_fields(&table, nulls, fields)?;
        // SAFETY: the tuple is made for this table.
        unsafe { pg_sys::CatalogTupleInsert(table.as_ptr(), tuple) };
        Ok(())
    })?;
    snapshot::see_own_writes();
    Ok(())
}

/// Works like `nextval`, but needs no rights and leaves the session's `lastval()` alone. The caller must keep others
/// from doing the same at once.
pub fn next_value(sequence: Relation) -> Result<i64> {
    let oid = Some(sequence.oid().into());
    // SAFETY: both functions take the OID of a sequence, and a relation that is none is an error.
    let advance = || unsafe {
        let last: Option<i64> = pgrx::direct_function_call(pg_sys::pg_sequence_last_value, &[oid]);
        let next = last.unwrap_or(0) + 1;
        pgrx::direct_function_call::<i64>(pg_sys::setval_oid, &[oid, Some(next.into())]);
        next
    };
    Ok(sequence.owner()?.with_security_flags(pg_sys::SECURITY_LOCAL_USERID_CHANGE, advance))
}
