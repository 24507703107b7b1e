//! Single rows of freshet's own tables, read and written by key under the active snapshot.
//!
//! Every refresh does this a dozen times, and starting the executor costs ten times as much as a search.

use crate::error::{Error, Result};
use crate::pg::backend::spi::{Parameter, Row};
use crate::pg::ffi::layout::{self, Layout};
use crate::pg::ffi::list;
use crate::pg::ffi::memory::Scratch;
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

/// Reads at most `limit` of the rows that have this key.
fn search<T>(
    table: &PgRelation,
    key: ColumnValue,
    limit: usize,
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let (position, value) = locate(table, key)?;
    assert!([pg_sys::INT4OID, pg_sys::REGCLASSOID].contains(&Layout::of_relation(table).attribute(position).atttypid));
    let value = value.unwrap_or(pg_sys::Datum::null());
    let column = position as i16 + 1;
    let index = index_led_by(table, column);
    let mut scan_key = pg_sys::ScanKeyData::default();
    // SAFETY: the key is four bytes that are equal only if identical, and each row is read before the scan moves on.
    unsafe {
        pg_sys::ScanKeyInit(
            &mut scan_key,
            column,
            pg_sys::BTEqualStrategyNumber as u16,
            pg_sys::F_INT4EQ.into(),
            value,
        );
        let snapshot = pg_sys::GetActiveSnapshot();
        let scan = pg_sys::systable_beginscan(
            table.as_ptr(),
            index.unwrap_or_default(),
            index.is_some(),
            snapshot,
            1,
            &mut scan_key,
        );
        let tuples = std::iter::repeat_with(|| pg_sys::systable_getnext(scan)).take_while(|tuple| !tuple.is_null());
        let rows = tuples.take(limit).map(|tuple| read(&Row::new(tuple, table.rd_att))).collect();
        pg_sys::systable_endscan(scan);
        rows
    }
}

/// Reads the rows that have this key. The key is an `integer` or a `regclass` that leads an index.
pub fn find<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    Scratch::new().run(|| search(&open(table, LockMode::AccessShare), key, usize::MAX, read))
}

/// Like [`find`], but reads only the row that the index has first.
pub fn first<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
    Ok(Scratch::new().run(|| search(&open(table, LockMode::AccessShare), key, 1, read))?.pop())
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
/// keeps others from changing the row.
pub fn update(table: Relation, key: ColumnValue, fields: &[ColumnValue]) -> Result<bool> {
    let table = open(table, LockMode::RowExclusive);
    // SAFETY: each row is a visible one of this table, and its new version is made of its own cells.
    let replace = |row: &Row| unsafe {
        let tuple = with_fields(&table, Layout::of_relation(&table).deform((*row.tuple()).t_data), fields)?;
        let mut tid = (*row.tuple()).t_self;
        pg_sys::CatalogTupleUpdate(table.as_ptr(), &raw mut tid, tuple);
        Ok(())
    };
    let changed = Scratch::new().run(|| search(&table, key, 1, replace))?;
    snapshot::see_own_writes();
    Ok(!changed.is_empty())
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
