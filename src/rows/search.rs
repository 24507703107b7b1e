//! Finds a table's rows by key, through the index that freshet keeps on it.
//!
//! The index is a B-tree on the key's columns, or on `freshet.key_hash()` of them where a key could be too long for a
//! B-tree. Other keys can have the same hash, so each row that a hash leads to is compared with the wanted key.
//!
//! A search that wants only some of a key's rows starts at the end of the table, where the newest versions mostly are.
//! It then reads none of the dead versions that an old snapshot keeps of a row that is often updated.

use super::canonical::Form;
use super::consolidate::{ConsolidatedRow, Consolidator};
use super::hash::{self, KeyColumn};
use super::table::Table;
use super::tid::{self, Tid};
use crate::error::{Error, Result};
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{self, Cell, Cells};
use crate::pg::ffi::memory::{self, Scratch};
use crate::pg::transaction::snapshot;
use pgrx::pg_sys::ScanDirection::{BackwardScanDirection, ForwardScanDirection};
use pgrx::pg_sys::{self, ScanDirection};
use std::ptr::null_mut;

/// An open scan of a table's index. It does not leave the function that makes it.
pub struct IndexSearch<'a> {
    table: &'a Table,
    key_columns: Vec<KeyColumn>,
    /// Null for a table without a key, which is read whole.
    scan: pg_sys::IndexScanDesc,
    scan_keys: Vec<pg_sys::ScanKeyData>,
    is_hashed: bool,
    slot: *mut pg_sys::TupleTableSlot,
    /// A scan allocates as it goes, and must not do so in a context that is emptied between rows.
    context: pg_sys::MemoryContext,
}

impl<'a> IndexSearch<'a> {
    pub fn new(table: &'a Table) -> Result<Self> {
        let mut search = Self {
            table,
            key_columns: table.columns_at(&table.key).map(KeyColumn::of).collect(),
            scan: null_mut(),
            scan_keys: Vec::new(),
            is_hashed: false,
            // SAFETY: the table is open.
            slot: unsafe { pg_sys::table_slot_create(table.relation.as_ptr(), null_mut()) },
            context: memory::current_context(),
        };
        if !table.key.is_empty() {
            search.begin_scan()?;
        }
        Ok(search)
    }

    fn begin_scan(&mut self) -> Result<()> {
        let table = self.table;
        let wrong_index =
            || Error::internal(format!("the index that freshet keeps on {} is not its own", table.relation.name()));
        let index = table.index.ok_or_else(wrong_index)?;
        let key_numbers: Vec<i16> = table.columns_at(&table.key).map(|column| column.number).collect();
        // SAFETY: the index is checked to be a B-tree on this table with the keys that the scan will get.
        unsafe {
            let index = pg_sys::index_open(index.oid(), pg_sys::AccessShareLock as i32);
            let form = &*(*index).rd_index;
            let indexed_numbers = form.indkey.values.as_slice(form.indnkeyatts as usize);
            let is_on_expression = indexed_numbers[0] == 0;
            self.is_hashed = is_on_expression && *(*index).rd_opcintype == pg_sys::INT4OID;

            let is_on_table = form.indrelid == table.relation.oid();
            let is_btree = (*(*index).rd_rel).relam == pg_sys::BTREE_AM_OID;
            let is_on_key = self.is_hashed || indexed_numbers.starts_with(&key_numbers);
            if !(is_on_table && is_btree && is_on_key) {
                return Err(wrong_index());
            }
            let count = if self.is_hashed { 1 } else { table.key.len() };
            self.scan_keys = (0..count).map(|column| equality_key(index, column)).collect();
            self.scan = compat::begin_index_scan(table.relation.as_ptr(), index, snapshot::active_pointer(), count);
        }
        Ok(())
    }

    /// Gives a deleted row the `tid`s of its stored copies, one for each unit of its weight if there are so many.
    ///
    /// # Safety
    /// The consolidator has the table's columns, and the row came out of it.
    pub unsafe fn locate(&mut self, consolidator: &Consolidator, row: &mut ConsolidatedRow) {
        let wanted = -row.weight as usize;
        let note_if_identical = |row: &mut ConsolidatedRow, stored: Cells, tid: Tid| {
            // SAFETY: promised by the caller.
            if unsafe { consolidator.image_of(&stored) } == row.image {
                row.tids.push(tid);
            }
            row.tids.len() < wanted
        };
        // SAFETY: promised by the caller.
        unsafe {
            let key = layout::pick(&consolidator.cells_of(row), &self.table.key);
            self.find_newest_first(&key, |stored, tid| note_if_identical(row, stored, tid));
        }
        if row.tids.len() < wanted && self.can_miss_rows() {
            row.tids.clear();
            self.table.scan(|stored, tid| note_if_identical(row, stored, tid));
        }
    }

    /// A type without equality is hashed by its bytes. Those need not be canonical in a row that was stored earlier,
    /// for example before its type gained a field, and the index then has that row under another hash.
    fn can_miss_rows(&self) -> bool {
        self.is_hashed && self.table.columns_at(&self.table.key).any(|column| Form::of(column.of.0).is_some())
    }

    /// Visits the rows with this key, for as long as `visit` returns true.
    ///
    /// # Safety
    /// The cells are of the key's columns.
    pub unsafe fn find(&mut self, key: &[Cell], visit: impl FnMut(Cells, Tid) -> bool) {
        if self.scan.is_null() {
            return self.table.scan(visit);
        }
        // SAFETY: promised by the caller.
        unsafe { self.search_index(ForwardScanDirection, key, visit) }
    }

    /// Works like [`Self::find`], in the other order.
    ///
    /// # Safety
    /// The cells are of the key's columns.
    pub unsafe fn find_newest_first(&mut self, key: &[Cell], visit: impl FnMut(Cells, Tid) -> bool) {
        if !self.scan.is_null() {
            // SAFETY: promised by the caller.
            unsafe { self.search_index(BackwardScanDirection, key, visit) }
        } else if self.table.overlay.is_some() {
            self.table.scan(visit);
        } else {
            self.scan_backward(visit);
        }
    }

    /// Visits all stored rows from the table's end, for as long as `visit` returns true.
    fn scan_backward(&mut self, mut visit: impl FnMut(Cells, Tid) -> bool) {
        let mut scratch = Scratch::new();
        // SAFETY: the table is open, each row is visited while the slot holds it, and the scan is ended.
        unsafe {
            let scan = pg_sys::table_beginscan(self.table.relation.as_ptr(), snapshot::active_pointer(), 0, null_mut());
            let mut goes_on = true;
            while goes_on && pg_sys::table_scan_getnextslot(scan, BackwardScanDirection, self.slot) {
                let stored = layout::from_slot(self.slot, self.table.slot_indexes());
                goes_on = scratch.run(|| visit(stored, tid::of_slot(self.slot)));
            }
            pg_sys::ExecClearTuple(self.slot);
            pg_sys::table_endscan(scan);
        }
    }

    /// # Safety
    /// The scan has begun, and the cells are of the key's columns.
    unsafe fn search_index(
        &mut self,
        direction: ScanDirection::Type,
        key: &[Cell],
        mut visit: impl FnMut(Cells, Tid) -> bool,
    ) {
        // SAFETY: promised by the caller, and each row is visited while the slot holds it.
        unsafe {
            let visit_if_wanted = |new: Cells, place: Tid| !self.has_key(&new, key) || visit(new, place);
            if self.table.overlay.as_ref().is_some_and(|overlay| !overlay.find(key, visit_if_wanted)) {
                return;
            }
            if self.is_hashed {
                let hash = hash::of_key(self.key_columns.iter().copied().zip(key.iter().copied()));
                self.restart(&[Some(hash.into())]);
            } else {
                self.restart(key);
            }
            while self.advance(direction) {
                pg_sys::check_for_interrupts!();
                let stored = layout::from_slot(self.slot, self.table.slot_indexes());
                if self.table.is_hidden(tid::of_slot(self.slot)) || (self.is_hashed && !self.has_key(&stored, key)) {
                    continue;
                }
                if !visit(stored, tid::of_slot(self.slot)) {
                    break;
                }
            }
        }
    }

    unsafe fn restart(&mut self, indexed_values: &[Cell]) {
        for (scan_key, cell) in self.scan_keys.iter_mut().zip(indexed_values) {
            scan_key.sk_argument = cell.unwrap_or(pg_sys::Datum::null());
            scan_key.sk_flags = if cell.is_none() { (pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNULL) as i32 } else { 0 };
        }
        let count = self.scan_keys.len() as i32;
        let keys = self.scan_keys.as_mut_ptr();
        // SAFETY: callers have begun the scan, and pass values of the index's columns.
        unsafe { memory::allocating_in(self.context, || pg_sys::index_rescan(self.scan, keys, count, null_mut(), 0)) }
    }

    /// Puts the next row into the slot, and tells whether there was one.
    unsafe fn advance(&mut self, direction: ScanDirection::Type) -> bool {
        // SAFETY: callers have restarted the scan.
        unsafe { memory::allocating_in(self.context, || pg_sys::index_getnext_slot(self.scan, direction, self.slot)) }
    }

    unsafe fn has_key(&self, stored: &[Cell], key: &[Cell]) -> bool {
        let mut parts = self.key_columns.iter().zip(&self.table.key).zip(key);
        // SAFETY: callers pass a row of the table, and cells of the key's columns.
        parts.all(|((column, &position), &wanted)| unsafe { column.equal(stored[position], wanted) })
    }
}

/// The condition that a column of the index equals a value, which is set before each search.
///
/// # Safety
/// The index is an open B-tree that has this column, counted from 0.
unsafe fn equality_key(index: pg_sys::Relation, column: usize) -> pg_sys::ScanKeyData {
    let strategy = pg_sys::BTEqualStrategyNumber as u16;
    let mut key = pg_sys::ScanKeyData::default();
    // SAFETY: promised by the caller.
    unsafe {
        let of = *(*index).rd_opcintype.add(column);
        let operator = pg_sys::get_opfamily_member(*(*index).rd_opfamily.add(column), of, of, strategy as i16);
        pg_sys::ScanKeyEntryInitialize(
            &mut key,
            0,
            column as i16 + 1,
            strategy,
            pg_sys::InvalidOid,
            *(*index).rd_indcollation.add(column),
            pg_sys::get_opcode(operator),
            pg_sys::Datum::null(),
        );
    }
    key
}

impl Drop for IndexSearch<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: the scan, its index and the slot are this value's own.
        unsafe {
            if !self.scan.is_null() {
                let index = (*self.scan).indexRelation;
                pg_sys::index_endscan(self.scan);
                pg_sys::index_close(index, pg_sys::NoLock as i32);
            }
            pg_sys::ExecDropSingleTupleTableSlot(self.slot);
        }
    }
}
