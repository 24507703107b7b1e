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

fn position(table: &PgRelation, (name, value): ColumnValue) -> Result<(usize, layout::Cell)> {
    let (layout, (of, cell)) = (Layout::of_relation(table), value.typed());
    let index = layout.position(name).filter(|&index| layout.attribute(index).atttypid == of);
    Ok((index.ok_or_else(|| Error::internal(format!("the catalog has no column {name} of the expected type")))?, cell))
}

fn search<T>(
    table: &PgRelation,
    key: ColumnValue,
    most: usize,
    mut read: impl FnMut(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let (position, value) = position(table, key)?;
    let (number, mut scan_key) = (position as i16 + 1, pg_sys::ScanKeyData::default());
    assert!([pg_sys::INT4OID, pg_sys::REGCLASSOID].contains(&Layout::of_relation(table).attribute(position).atttypid));
    // SAFETY: the key is four bytes that are equal only if identical, and each row is read before the scan moves on.
    unsafe {
        let leads = |&index: &pg_sys::Oid| {
            let row = pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::INDEXRELID as i32, index.into());
            let form = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_index>(row);
            // A cancelled `REINDEX CONCURRENTLY` leaves an invalid index, which lacks rows.
            let fits = form.indisvalid && form.indkey.values.as_slice(1)[0] == number;
            pg_sys::ReleaseSysCache(row);
            fits
        };
        let index = list::oids(pg_sys::RelationGetIndexList(table.as_ptr())).into_iter().find(leads);
        let (equal, value) = (pg_sys::BTEqualStrategyNumber as u16, value.unwrap_or(pg_sys::Datum::null()));
        pg_sys::ScanKeyInit(&mut scan_key, number, equal, pg_sys::F_INT4EQ.into(), value);
        let (seen, id) = (pg_sys::GetActiveSnapshot(), index.unwrap_or_default());
        let scan = pg_sys::systable_beginscan(table.as_ptr(), id, index.is_some(), seen, 1, &mut scan_key);
        let tuples = std::iter::from_fn(|| Some(pg_sys::systable_getnext(scan)).filter(|tuple| !tuple.is_null()));
        let rows = tuples.take(most).map(|tuple| read(&Row::new(tuple, table.rd_att))).collect();
        pg_sys::systable_endscan(scan);
        rows
    }
}

/// The key is an `integer` or a `regclass` that leads an index.
pub fn find<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    Scratch::new().run(|| search(&open(table, LockMode::AccessShare), key, usize::MAX, read))
}

/// As [`find`], but only the row that the index has first.
pub fn first<T>(table: Relation, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Option<T>> {
    Ok(Scratch::new().run(|| search(&open(table, LockMode::AccessShare), key, 1, read))?.pop())
}

/// The row with these fields in place of its own.
fn with_fields(table: &PgRelation, mut cells: layout::Cells, fields: &[ColumnValue]) -> Result<pg_sys::HeapTuple> {
    for &field in fields {
        let (index, cell) = position(table, field)?;
        cells[index] = cell;
    }
    let (mut values, mut nulls) = layout::split(cells);
    // SAFETY: there is a cell of the right type for each column.
    Ok(unsafe { pg_sys::heap_form_tuple(table.rd_att, values.as_mut_ptr(), nulls.as_mut_ptr()) })
}

/// Tells whether there was such a row. The caller holds a lock that keeps others from changing it.
pub fn update(table: Relation, key: ColumnValue, fields: &[ColumnValue]) -> Result<bool> {
    let table = open(table, LockMode::RowExclusive);
    // SAFETY: each row is a visible one of this table, and its new version is made of its own cells.
    let replace = |row: &Row| unsafe {
        let tuple = with_fields(&table, Layout::of_relation(&table).deform((*row.tuple()).t_data), fields)?;
        let mut place = (*row.tuple()).t_self;
        pg_sys::CatalogTupleUpdate(table.as_ptr(), &raw mut place, tuple);
        Ok(())
    };
    let changed = Scratch::new().run(|| search(&table, key, 1, replace))?;
    snapshot::see_own_writes();
    Ok(!changed.is_empty())
}

/// The other columns are NULL.
pub fn insert(table: Relation, fields: &[ColumnValue]) -> Result<()> {
    let table = open(table, LockMode::RowExclusive);
    let tuple = || with_fields(&table, layout::Cells::from_elem(None, Layout::of_relation(&table).width()), fields);
    // SAFETY: the tuple is made for this table.
    Scratch::new().run(|| tuple().map(|it| unsafe { pg_sys::CatalogTupleInsert(table.as_ptr(), it) }))?;
    snapshot::see_own_writes();
    Ok(())
}
