//! A table that freshet keeps: a state table, or the table that holds a result.

use super::overlay::{Overlay, OverlayIndex};
use super::pairing::RowKey;
use super::result_set::ResultSet;
use super::row_set::RowSet;
use super::tid::{self, TID_COLUMN, Tid};
use crate::error::{Error, Result};
use crate::pg::ffi::layout::{self, Cell, Cells, Layout};
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::{self, Column, Relation};
use crate::pg::transaction::snapshot;
use pgrx::PgRelation;
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection};
use std::ptr::null_mut;

/// An open table. It is read under the active snapshot, and without the planner.
pub struct Table {
    pub(super) relation: PgRelation,
    /// The columns that are read and compared, under the names that sets of rows have for them.
    pub(super) columns: Vec<Column>,
    /// Where a stored tuple has each of the other columns, and the time that it gets whenever its row is written.
    updated_at_attributes: Vec<(usize, Cell)>,
    /// The positions in `columns` by which rows are searched for.
    pub(super) key: Vec<usize>,
    pub(super) index: Option<Relation>,
    /// The keys by which a changed row is known as the same row, best first. `None` for a table that nobody watches.
    pub(super) row_keys: Option<Vec<RowKey>>,
    /// Whether a `BEFORE` trigger may change a row that is being written.
    pub(super) lets_triggers_edit: bool,
    /// What a preview would have written. Searches and scans see it.
    pub(super) overlay: Option<OverlayIndex>,
}

impl Table {
    /// `names` has an element for each of the table's columns. A column without a name is not read, and is written
    /// by [`Self::with_times`]. `index` is a B-tree on the columns of `key`, or on their `key_hash`.
    pub fn open(table: Relation, names: &[Option<String>], key: &[String], index: Option<Relation>) -> Result<Self> {
        // SAFETY: a relation that does not exist is an error.
        let relation = unsafe { PgRelation::with_lock(table.oid(), pg_sys::AccessShareLock as i32) };
        // SAFETY: an open relation has a descriptor.
        let stored_columns = unsafe { relation::columns_of(relation.rd_att) };
        let mismatch = || Error::internal(format!("{} does not have the expected columns", table.described()));
        if stored_columns.len() != names.len() || !relation.is_table() {
            return Err(mismatch());
        }

        let mut columns = Vec::new();
        let mut updated_at_attributes = Vec::new();
        for (column, name) in stored_columns.iter().zip(names) {
            match name {
                Some(name) => columns.push(column.named(name)),
                None if is_timestamp(column.of.0) => updated_at_attributes.push((column.index(), None)),
                None => return Err(mismatch()),
            }
        }
        let key = key.iter().filter_map(|name| columns.iter().position(|column| column.name == *name)).collect();
        Ok(Self {
            relation,
            columns,
            updated_at_attributes,
            key,
            index,
            row_keys: None,
            lets_triggers_edit: false,
            overlay: None,
        })
    }

    /// For a table that users can watch: a row is written as an update only if it keeps one of these keys.
    pub fn with_row_keys(self, keys: Vec<RowKey>) -> Self {
        Self { row_keys: Some(keys), ..self }
    }

    /// `times` is one row, with a timestamp for each column without a name. Every row that is written gets these.
    pub fn with_times(mut self, times: &RowSet) -> Result<Self> {
        // A timestamp is passed by value, so its cell outlives the row.
        if !times.layout().types().all(is_timestamp) {
            return Err(Error::internal("the time of a change is not a timestamp"));
        }
        times.for_each(|cells| {
            for ((_, time), cell) in self.updated_at_attributes.iter_mut().zip(cells) {
                *time = *cell;
            }
            Ok(())
        })?;
        Ok(self)
    }

    /// For a table that need not equal a query.
    pub fn letting_triggers_edit(self) -> Self {
        Self { lets_triggers_edit: true, ..self }
    }

    /// For a preview: the table as it would be after the writes in the overlay.
    pub fn with_overlay(self, overlay: &Overlay) -> Result<Self> {
        self.check_overlay(overlay);
        Ok(Self { overlay: Some(OverlayIndex::new(overlay, &self.key)?), ..self })
    }

    pub fn empty_overlay(&self) -> Overlay {
        Overlay::new(&self.columns)
    }

    /// Gives `output` the `tid` of each row that the overlay deletes, and each row that it inserts.
    pub fn report(&self, overlay: &Overlay, output: &ResultSet) -> Result<()> {
        self.check_overlay(overlay);
        // SAFETY: an open relation has its row of `pg_class`.
        let row_type = unsafe { (*self.relation.rd_rel).reltype };
        if !output.columns().iter().map(|column| column.of.0).eq([pg_sys::TIDOID, row_type]) {
            return Err(Error::NotThroughView);
        }
        // SAFETY: the output has a `tid` and the table's row type, and the overlay has the table's columns.
        unsafe { overlay.report(output, |cells| (*self.layout().form(self.stored_form(cells))).t_data.into()) }
    }

    pub(super) fn check_overlay(&self, overlay: &Overlay) {
        assert!(overlay.is_for(&self.columns), "an overlay has other columns than its table");
    }

    /// Whether a preview would have deleted this stored row.
    pub(super) fn is_hidden(&self, place: Tid) -> bool {
        self.overlay.as_ref().is_some_and(|overlay| overlay.hides(place))
    }

    pub fn id(&self) -> Relation {
        Relation::new(self.relation.oid().to_u32())
    }

    /// An empty set of rows with the table's columns and a `tid`.
    pub fn no_rows(&self) -> RowSet {
        RowSet::with_extra(&self.columns, TID_COLUMN, pg_sys::TIDOID)
    }

    /// Puts a row into the slot, whether or not the row has been replaced since.
    ///
    /// # Safety
    /// The `tid` is that of a row that this transaction sees or has written, and the slot can hold the table's rows.
    pub(super) unsafe fn fetch_version(&self, tid: Tid, slot: *mut pg_sys::TupleTableSlot) {
        let mut pointer = tid::item_pointer(tid);
        let any_version = &raw mut pg_sys::SnapshotAnyData;
        // SAFETY: promised by the caller.
        let is_there =
            unsafe { pg_sys::table_tuple_fetch_row_version(self.relation.as_ptr(), &mut pointer, any_version, slot) };
        assert!(is_there, "a row that was just written is missing");
    }

    pub(super) fn layout(&self) -> &Layout {
        Layout::of_relation(&self.relation)
    }

    pub(super) fn columns_at(&self, positions: &[usize]) -> impl Iterator<Item = &Column> {
        positions.iter().map(|&position| &self.columns[position])
    }

    /// Where each column is in a stored tuple, which also has room for dropped columns.
    pub(super) fn slot_indexes(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(Column::index)
    }

    /// A row as the table stores it: with NULL for each dropped column, and the time in those that get it.
    pub(super) fn stored_form(&self, cells: &[Cell]) -> Cells {
        let mut stored = Cells::from_elem(None, self.layout().width());
        for (index, &cell) in self.slot_indexes().zip(cells) {
            stored[index] = cell;
        }
        for &(index, time) in &self.updated_at_attributes {
            stored[index] = time;
        }
        stored
    }

    /// Puts the stored form of a row into the slot, and gives the slot.
    ///
    /// # Safety
    /// The cells are of the table's columns, and the slot is for its rows.
    pub(super) unsafe fn put(&self, slot: *mut pg_sys::TupleTableSlot, cells: &[Cell]) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: the slot has an element for each column, dropped ones too.
        unsafe {
            pg_sys::ExecClearTuple(slot);
            for (index, cell) in self.stored_form(cells).iter().enumerate() {
                *(*slot).tts_values.add(index) = cell.unwrap_or(pg_sys::Datum::null());
                *(*slot).tts_isnull.add(index) = cell.is_none();
            }
            pg_sys::ExecStoreVirtualTuple(slot)
        }
    }

    /// Visits all rows, for as long as `visit` returns true. What it allocates is freed after each row.
    pub(super) fn scan(&self, mut visit: impl FnMut(Cells, Tid) -> bool) {
        if self.overlay.as_ref().is_some_and(|overlay| !overlay.scan(&mut visit)) {
            return;
        }
        let mut scratch = Scratch::new();
        // SAFETY: each row is visited while the slot holds it, and all that is opened is closed.
        unsafe {
            let slot = pg_sys::table_slot_create(self.relation.as_ptr(), null_mut());
            let scan = pg_sys::table_beginscan(self.relation.as_ptr(), snapshot::active_pointer(), 0, null_mut());
            while pg_sys::table_scan_getnextslot(scan, ForwardScanDirection, slot) {
                if self.is_hidden(tid::of_slot(slot)) {
                    continue;
                }
                let goes_on = scratch.run(|| visit(layout::from_slot(slot, self.slot_indexes()), tid::of_slot(slot)));
                if !goes_on {
                    break;
                }
            }
            pg_sys::table_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }
}

fn is_timestamp(of: pg_sys::Oid) -> bool {
    of == pg_sys::TIMESTAMPOID || of == pg_sys::TIMESTAMPTZOID
}
