//! Finds a kept table's rows by key, through the index that freshet has on it.

use super::canonical::Form;
use super::consolidate::{ConsolidatedRow, Consolidator, Tid};
use super::hash::{self, KeyColumn};
use super::table::{Table, place_of};
use crate::error::{Error, Result};
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{self, Cell, Cells};
use crate::pg::relation::Column;
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection};

/// An open scan of a table's index.
pub struct IndexSearch<'a> {
    table: &'a Table,
    columns: Vec<KeyColumn>,
    /// Null for a table without a key, which is scanned.
    scan: pg_sys::IndexScanDesc,
    keys: Vec<pg_sys::ScanKeyData>,
    is_hashed: bool,
    slot: *mut pg_sys::TupleTableSlot,
    /// A scan allocates as it goes, and must not do so in a context that is emptied between rows.
    context: pg_sys::MemoryContext,
}

impl<'a> IndexSearch<'a> {
    pub fn new(table: &'a Table) -> Result<Self> {
        let key_columns = || table.key.iter().map(|&index| &table.columns[index]);
        let columns = key_columns().map(Column::key_column).collect();
        // SAFETY: the index is checked to be a B-tree on this table with the keys that the scan will get.
        unsafe {
            let slot = pg_sys::table_slot_create(table.relation.as_ptr(), std::ptr::null_mut());
            let context = pg_sys::CurrentMemoryContext;
            let mut search =
                Self { table, columns, scan: std::ptr::null_mut(), keys: Vec::new(), is_hashed: false, slot, context };
            if table.key.is_empty() {
                return Ok(search);
            }
            let unfit =
                || Error::internal(format!("the index that freshet keeps on {} is not its own", table.relation.name()));
            let index = pg_sys::index_open(table.index.ok_or_else(unfit)?.oid(), pg_sys::AccessShareLock as i32);
            let form = &*(*index).rd_index;
            let indexed = form.indkey.values.as_slice(form.indnkeyatts as usize);
            search.is_hashed = indexed[0] == 0 && *(*index).rd_opcintype == pg_sys::INT4OID;
            let on_columns = indexed.starts_with(&key_columns().map(|column| column.number).collect::<Vec<_>>());
            if form.indrelid != table.relation.oid()
                || (*(*index).rd_rel).relam != pg_sys::BTREE_AM_OID
                || !(search.is_hashed || on_columns)
            {
                return Err(unfit());
            }
            search.keys = vec![Default::default(); if search.is_hashed { 1 } else { table.key.len() }];
            for (n, key) in search.keys.iter_mut().enumerate() {
                let (of, strategy) = (*(*index).rd_opcintype.add(n), pg_sys::BTEqualStrategyNumber as u16);
                let equals = pg_sys::get_opcode(pg_sys::get_opfamily_member(
                    *(*index).rd_opfamily.add(n),
                    of,
                    of,
                    strategy as i16,
                ));
                let collation = *(*index).rd_indcollation.add(n);
                pg_sys::ScanKeyEntryInitialize(
                    key,
                    0,
                    n as i16 + 1,
                    strategy,
                    pg_sys::InvalidOid,
                    collation,
                    equals,
                    pg_sys::Datum::null(),
                );
            }
            search.scan = compat::begin_index_scan(
                table.relation.as_ptr(),
                index,
                pg_sys::GetActiveSnapshot(),
                search.keys.len(),
            );
            Ok(search)
        }
    }

    /// Adds to a deleted row's places those of its stored copies, up to its weight.
    pub fn locate(&mut self, net: &Consolidator, row: &mut ConsolidatedRow) {
        // SAFETY: callers pass the table's net, and one of its rows.
        unsafe {
            let cells = net.layout.cells(&row.image);
            self.find(&layout::pick(&cells, &self.table.key), |stored, place| {
                row.places.extend((net.layout.image(&stored) == row.image).then_some(place));
                row.places.len() < -row.weight as usize
            });
            // A type without equality is hashed by its bytes, which need not be canonical in a row that was stored
            // earlier, as before its type gained a field.
            let has_forms = |&index: &usize| Form::of(self.table.columns[index].of.0).is_some();
            if row.places.len() < -row.weight as usize && self.is_hashed && self.table.key.iter().any(has_forms) {
                row.places.clear();
                self.table.scan(|stored, place| {
                    row.places.extend((net.layout.image(&stored) == row.image).then_some(place));
                    row.places.len() < -row.weight as usize
                });
            }
        }
    }

    /// Visits the rows with this key, for as long as `visit` says to go on.
    ///
    /// # Safety
    /// The cells are of the key's columns.
    pub unsafe fn find(&mut self, key: &[Cell], mut visit: impl FnMut(Cells, Tid) -> bool) {
        if self.scan.is_null() {
            return self.table.scan(visit);
        }
        // SAFETY: promised by the caller, and each row is visited while the slot holds it.
        unsafe {
            let hashed = self
                .is_hashed
                .then(|| [Some(hash::of_key(self.columns.iter().copied().zip(key.iter().copied())).into())]);
            for (scan_key, cell) in self.keys.iter_mut().zip(hashed.as_ref().map_or(key, |hash| hash)) {
                scan_key.sk_argument = cell.unwrap_or(pg_sys::Datum::null());
                scan_key.sk_flags = if cell.is_none() { (pg_sys::SK_ISNULL | pg_sys::SK_SEARCHNULL) as i32 } else { 0 };
            }
            let caller = std::ptr::replace(&raw mut pg_sys::CurrentMemoryContext, self.context);
            pg_sys::index_rescan(self.scan, self.keys.as_mut_ptr(), self.keys.len() as i32, std::ptr::null_mut(), 0);
            while pg_sys::index_getnext_slot(self.scan, ForwardScanDirection, self.slot) {
                pg_sys::CurrentMemoryContext = caller;
                pg_sys::check_for_interrupts!();
                let cells = layout::from_slot(self.slot, self.table.slot_indexes());
                let mut parts = self.columns.iter().zip(&self.table.key).zip(key);
                let matches =
                    !self.is_hashed || parts.all(|((column, &index), &wanted)| column.equal(cells[index], wanted));
                if matches && !visit(cells, place_of(self.slot)) {
                    break;
                }
                pg_sys::CurrentMemoryContext = self.context;
            }
            pg_sys::CurrentMemoryContext = caller;
        }
    }
}

impl Drop for IndexSearch<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: the scan, its index and the slot are this value's own.
        unsafe {
            if let Some(index) = self.scan.as_ref().map(|scan| scan.indexRelation) {
                pg_sys::index_endscan(self.scan);
                pg_sys::index_close(index, pg_sys::NoLock as i32);
            }
            pg_sys::ExecDropSingleTupleTableSlot(self.slot);
        }
    }
}
