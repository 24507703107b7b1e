//! Reads a table that freshet keeps, whole or by key, under the active snapshot and without the planner.

use super::consolidate::{Consolidator, PLACE, Tid};
use super::pairing::RowKey;
use super::row_set::RowSet;
use super::search::IndexSearch;
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Value;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::layout::{self, Cell, Cells, Layout};
use crate::pg::relation::{self, Column, Relation};
use crate::pg::transaction::Scratch;
use pgrx::PgRelation;
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection};

pub struct Table {
    pub relation: PgRelation,
    /// Under the names that rows have for them.
    pub columns: Vec<Column>,
    updated_at_columns: Vec<usize>,
    pub key: Vec<usize>,
    pub index: Option<Relation>,
    /// The keys by which a changed row is known as the same row, best first. `None` for a table that nobody watches.
    pub row_keys: Option<Vec<RowKey>>,
    /// Whether a `BEFORE` trigger may change a row that is being written.
    pub lets_triggers_edit: bool,
}

impl Table {
    /// A column without a name is a stamp: it is not read, and gets the time whenever its row is written.
    /// `index` is a B-tree on the columns of `key`, or on their `key_hash`.
    pub fn open(table: Relation, names: &[Option<String>], key: &[String], index: Option<Relation>) -> Result<Self> {
        // SAFETY: a relation that does not exist is an error, and an open one has a descriptor.
        let (relation, columns) = unsafe {
            let relation = PgRelation::with_lock(table.oid(), pg_sys::AccessShareLock as i32);
            let columns = relation::columns_of(relation.rd_att);
            (relation, columns)
        };
        let is_fit =
            |(column, name): (&Column, &Option<String>)| name.is_some() || column.of.0 == pg_sys::TIMESTAMPTZOID;
        if columns.len() != names.len() || !relation.is_table() || !columns.iter().zip(names).all(is_fit) {
            return Err(Error::internal(format!("{} does not have the expected columns", table.described())));
        }
        let updated_at_columns = columns
            .iter()
            .zip(names)
            .filter(|(_, name)| name.is_none())
            .map(|(it, _)| it.number as usize - 1)
            .collect();
        let columns: Vec<Column> =
            columns.iter().zip(names).filter_map(|(column, name)| Some(column.named(name.as_ref()?))).collect();
        let key = key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        Ok(Self { relation, columns, updated_at_columns, key, index, row_keys: None, lets_triggers_edit: false })
    }

    pub fn id(&self) -> Relation {
        Relation::new(self.relation.oid().to_u32())
    }

    /// Writes a row as an update only if it keeps one of these keys, for a table that users can watch.
    pub fn with_row_keys(self, keys: Vec<RowKey>) -> Self {
        Self { row_keys: Some(keys), ..self }
    }

    /// For a table that need not equal a query.
    pub fn letting_triggers_edit(self) -> Self {
        Self { lets_triggers_edit: true, ..self }
    }

    /// A row as the table has it, with dropped columns and stamps.
    pub fn spread(&self, cells: &[Cell]) -> Cells {
        let mut all = Cells::from_elem(None, Layout(self.relation.rd_att).width());
        self.slot_indexes().zip(cells).for_each(|(index, cell)| all[index] = *cell);
        self.updated_at_columns.iter().for_each(|&index| all[index] = Timestamp::transaction_start().datum());
        all
    }

    /// # Safety
    /// The cells are of the table's columns, and the slot is for its rows.
    pub unsafe fn put(&self, slot: *mut pg_sys::TupleTableSlot, cells: &[Cell]) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: the slot has an element for each column, dropped ones too.
        unsafe {
            let empty = &*pg_sys::ExecClearTuple(slot);
            for (index, cell) in self.spread(cells).iter().enumerate() {
                (*empty.tts_values.add(index), *empty.tts_isnull.add(index)) =
                    (cell.unwrap_or(pg_sys::Datum::null()), cell.is_none());
            }
            pg_sys::ExecStoreVirtualTuple(slot)
        }
    }

    /// The rows that the edit would insert and delete.
    pub fn net(&self, edit: Edit<&RowSet>) -> Result<Consolidator> {
        let net = Consolidator::new(self.columns.clone(), &self.key);
        net.add_edit(edit).map(|()| net)
    }

    /// Where each column is in a stored tuple, which also has room for dropped ones.
    pub fn slot_indexes(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.number as usize - 1)
    }

    /// An empty set of rows with the table's columns and a place.
    pub fn no_rows(&self) -> RowSet {
        RowSet::with_extra(&self.columns, PLACE, pg_sys::TIDOID)
    }

    /// The rows that have one of the keys, or else all of them, each with its place.
    pub fn fetch(&self, keys: Option<&RowSet>) -> Result<RowSet> {
        let rows = self.no_rows();
        let keep = |cells: Cells, place: Tid| {
            // SAFETY: the cells are of the table's columns.
            unsafe { push_with_place(&rows, cells, place) };
            true
        };
        match keys.filter(|_| !self.key.is_empty()) {
            None => self.scan(keep),
            Some(keys) => {
                let positions = keys.positions(self.key.iter().map(|&index| &self.columns[index]))?;
                let mut search = IndexSearch::new(self)?;
                keys.for_each(|cells| {
                    // SAFETY: the types have been compared.
                    unsafe { search.find(&layout::pick(cells, &positions), keep) };
                    Ok(())
                })?;
            }
        }
        Ok(rows)
    }

    /// Each of the rows, with the other columns and the place of the stored row that is identical to it in the
    /// columns that both have, or else with NULLs. The key is among those columns.
    pub fn complete(&self, rows: &RowSet) -> Result<RowSet> {
        let (shared, others): (Vec<usize>, Vec<usize>) =
            (0..self.columns.len()).partition(|&index| rows.layout.position(&self.columns[index].name).is_some());
        let positions = |indexes: &[usize]| rows.positions(indexes.iter().map(|&index| &self.columns[index]));
        // A key that is equal but not identical comes with a column that tells so.
        let rest: Vec<usize> = shared.into_iter().filter(|index| !self.key.contains(index)).collect();
        let (key, compared) = (positions(&self.key)?, positions(&rest)?);
        let types: Vec<_> = rest.iter().map(|&index| self.columns[index].key_column()).collect();
        let columns: Vec<Column> =
            rows.all_columns().into_iter().chain(others.iter().map(|&index| self.columns[index].clone())).collect();
        let (completed, mut search) = (RowSet::with_extra(&columns, PLACE, pg_sys::TIDOID), IndexSearch::new(self)?);
        // SAFETY: the types have been compared, and each row that is pushed has the columns listed above.
        rows.for_each(|cells| unsafe {
            let (mut is_it, own) = (false, cells.iter().copied());
            search.find(&layout::pick(cells, &key), |stored, place| {
                is_it = (0..rest.len()).all(|n| types[n].identical(stored[rest[n]], cells[compared[n]]));
                if is_it {
                    push_with_place(&completed, own.clone().chain(layout::pick(&stored, &others)), place);
                }
                !is_it
            });
            if !is_it {
                completed.push(own.chain(std::iter::repeat_n(None, others.len() + 1)));
            }
            Ok(())
        })?;
        Ok(completed)
    }

    /// Visits rows for as long as `visit` says to go on.
    pub fn scan(&self, mut visit: impl FnMut(Cells, Tid) -> bool) {
        let scratch = Scratch::new();
        // SAFETY: each row is visited while the slot holds it, and all that is opened is closed.
        unsafe {
            let slot = pg_sys::table_slot_create(self.relation.as_ptr(), std::ptr::null_mut());
            let scan =
                pg_sys::table_beginscan(self.relation.as_ptr(), pg_sys::GetActiveSnapshot(), 0, std::ptr::null_mut());
            while pg_sys::table_scan_getnextslot(scan, ForwardScanDirection, slot)
                && scratch.run(|| visit(layout::from_slot(slot, self.slot_indexes()), place_of(slot)))
            {}
            pg_sys::table_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }
}

/// # Safety
/// The rows have the columns of the cells, then a `tid`.
unsafe fn push_with_place(rows: &RowSet, cells: impl IntoIterator<Item = Cell>, place: Tid) {
    let mut tid = pg_sys::ItemPointerData::default();
    pgrx::itemptr::u64_to_item_pointer(place, &mut tid);
    // SAFETY: promised by the caller.
    unsafe { rows.push(cells.into_iter().chain([Some((&raw mut tid).into())])) }
}

pub unsafe fn place_of(slot: *mut pg_sys::TupleTableSlot) -> Tid {
    // SAFETY: callers pass a slot that holds a stored row.
    pgrx::itemptr::item_pointer_to_u64(unsafe { (*slot).tts_tid })
}
