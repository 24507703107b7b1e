//! Rows in a tuplestore, which spills to disk past `work_mem`.
//!
//! A refresh keeps many sets until it ends, all in one memory context. So a new set also spills once that context has
//! grown to twice `work_mem`. For example, of ten sets of `work_mem` each, two stay in memory and eight go to disk.

use super::canonical;
use super::image;
use super::tid::{self, Tid};
use crate::error::{Error, Result};
use crate::pg::backend::spi::Value;
use crate::pg::ffi::layout::{self, Cell, Layout, OwnedLayout};
use crate::pg::ffi::memory::{self, ContextPtr, Scratch};
use crate::pg::relation::{self, Column};
use pgrx::pg_sys::{self, Oid};
use std::collections::BTreeSet;

/// The name of the column that holds +1 or −1.
pub const WEIGHT: &str = "w";

/// What a set may always keep in memory, so that a small one never needs a file.
const LEAST_KILOBYTES: usize = 64;

/// How many kilobytes a set may keep in the current memory context.
fn kilobytes_left() -> usize {
    let with_children = true;
    // SAFETY: the current context exists, and a backend has one thread.
    let (taken, work_mem) = unsafe {
        (pg_sys::MemoryContextMemAllocated(memory::current_context(), with_children) / 1024, pg_sys::work_mem as usize)
    };
    (2 * work_mem).saturating_sub(taken).min(work_mem).max(LEAST_KILOBYTES)
}

/// The rows are in the memory context in which the set was made, and its files belong to the (sub)transaction of
/// that time.
pub struct RowSet {
    store: ContextPtr<pg_sys::Tuplestorestate>,
    layout: OwnedLayout,
}

impl RowSet {
    pub(super) fn new(layout: OwnedLayout) -> Self {
        // SAFETY: making a store only allocates.
        let store = unsafe { pg_sys::tuplestore_begin_heap(false, false, kilobytes_left() as i32) };
        Self { store: ContextPtr::new(store), layout }
    }

    /// An empty set with the columns, and then one more of a type that has no modifier or collation.
    pub fn with_extra(columns: &[Column], name: &str, of: Oid) -> Self {
        Self::new(Self::layout_with_extra(columns, name, of))
    }

    /// An empty set with the columns and a weight.
    pub fn weighted(columns: &[Column]) -> Self {
        Self::with_extra(columns, WEIGHT, pg_sys::INT4OID)
    }

    pub(super) fn layout_with_extra(columns: &[Column], name: &str, of: Oid) -> OwnedLayout {
        let mut attributes: Vec<_> = columns.iter().map(|column| (column.name.as_str(), column.of)).collect();
        attributes.push((name, (of, -1, pg_sys::InvalidOid)));
        OwnedLayout::new(&attributes)
    }

    pub(super) fn store(&self) -> *mut pg_sys::Tuplestorestate {
        self.store.get()
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn all_columns(&self) -> Vec<Column> {
        // SAFETY: the layout is valid.
        unsafe { relation::columns_of(self.layout.as_ptr()) }
    }

    /// The columns of these names.
    pub fn columns(&self, names: impl Iterator<Item = String>) -> Result<Vec<Column>> {
        let all = self.all_columns();
        let mut columns = Vec::new();
        for name in names {
            let Some(column) = all.iter().find(|column| column.name == name) else {
                return Err(Error::internal(format!("rows lack the column {name}")));
            };
            columns.push(column.clone());
        }
        Ok(columns)
    }

    /// Where the set has each of these columns, by name and with the same base type.
    pub fn positions<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for column in columns {
            match self.layout.position(&column.name) {
                Some(index) if column.has_base_type(self.layout.attribute(index).atttypid) => positions.push(index),
                _ => return Err(Error::internal(format!("column {} has changed its type", column.name))),
            }
        }
        Ok(positions)
    }

    pub fn count(&self) -> u64 {
        // SAFETY: the store is this value's own.
        unsafe { pg_sys::tuplestore_tuple_count(self.store()) as u64 }
    }

    /// # Safety
    /// The cells are of the set's columns.
    pub unsafe fn push(&self, cells: impl IntoIterator<Item = Cell>) {
        let (mut values, mut nulls) = layout::split(cells);
        // SAFETY: promised by the caller.
        unsafe {
            pg_sys::check_for_interrupts!();
            pg_sys::tuplestore_putvalues(self.store(), self.layout.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr())
        }
    }

    /// # Safety
    /// The set has the columns of the cells, and then a `tid`.
    pub(super) unsafe fn push_with_tid(&self, cells: impl IntoIterator<Item = Cell>, place: Tid) {
        let mut pointer = tid::item_pointer(place);
        // SAFETY: promised by the caller.
        unsafe { self.push(cells.into_iter().chain([Some((&raw mut pointer).into())])) }
    }

    /// # Safety
    /// The tuple has the set's columns.
    pub(super) unsafe fn push_tuple(&self, tuple: &mut pg_sys::HeapTupleData) {
        // SAFETY: promised by the caller, and the store makes a copy.
        unsafe {
            pg_sys::check_for_interrupts!();
            pg_sys::tuplestore_puttuple(self.store(), tuple)
        }
    }

    /// # Safety
    /// The image has the set's columns.
    pub unsafe fn push_image(&self, image: &[u8]) {
        // SAFETY: promised by the caller. The store copies only the part of the tuple that the image has.
        unsafe { self.push_tuple(&mut image::as_tuple_to_copy(image)) }
    }

    /// What `visit` allocates is freed after each row. `visit` gets each value in its canonical form, so a row is
    /// stored, and hashed by an index, in the form in which it is later searched for.
    pub fn for_each(&self, mut visit: impl FnMut(&[Cell]) -> Result<()>) -> Result<()> {
        let store = self.store();
        let mut scratch = Scratch::new();
        let forms = canonical::forms(&self.layout);
        // SAFETY: the slot is of the store's layout, and each row is visited before the next is read.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout.as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplestore_select_read_pointer(store, 0);
            pg_sys::tuplestore_rescan(store);
            while pg_sys::tuplestore_gettupleslot(store, true, false, slot) {
                scratch.run(|| {
                    let mut cells = layout::from_slot(slot, 0..self.layout.width());
                    for &(index, form) in &forms {
                        cells[index] = cells[index].map(|value| form.apply(value));
                    }
                    visit(&cells)
                })?;
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        Ok(())
    }

    /// Whether any row has a weight below zero.
    pub fn has_deletes(&self) -> Result<bool> {
        let Some(position) = self.layout.position(WEIGHT) else { return Ok(false) };
        let mut has_deletes = false;
        self.for_each(|cells| {
            has_deletes |= cells[position].is_some_and(|weight| (weight.value() as i8) < 0);
            Ok(())
        })?;
        Ok(has_deletes)
    }

    /// The sum of a column of `bigint`s.
    pub fn sum(&self, column: &str) -> Result<i64> {
        let is_bigint = |&position: &usize| self.layout.attribute(position).atttypid == pg_sys::INT8OID;
        let position = self.layout.position(column).filter(is_bigint);
        let position = position.ok_or_else(|| Error::internal(format!("rows have no bigint named {column}")))?;
        let mut sum = 0;
        self.for_each(|cells| {
            sum += cells[position].map_or(0, |number| number.value() as i64);
            Ok(())
        })?;
        Ok(sum)
    }

    /// The first row's first value, which must be `text`.
    pub fn first_text(&self) -> Result<Option<String>> {
        if self.layout.types().next() != Some(pg_sys::TEXTOID) {
            return Err(Error::internal("rows do not start with text"));
        }
        let mut first = None;
        self.for_each(|cells| {
            // SAFETY: the type has been checked.
            first.get_or_insert_with(|| unsafe { String::read(cells[0]) });
            Ok(())
        })?;
        Ok(first.flatten())
    }

    /// Each combination of NULLs that occurs in the first `columns` columns. `None` if there are more than `limit`.
    pub fn null_patterns(&self, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>> {
        let mut patterns = BTreeSet::new();
        self.for_each(|cells| {
            if patterns.len() <= limit {
                patterns.insert(cells.iter().take(columns).map(Option::is_none).collect());
            }
            Ok(())
        })?;
        if patterns.len() > limit {
            return Ok(None);
        }
        Ok(Some(patterns.into_iter().collect()))
    }
}

impl Drop for RowSet {
    fn drop(&mut self) {
        if let Some(store) = self.store.for_drop() {
            // SAFETY: the store is this value's own.
            unsafe { pg_sys::tuplestore_end(store) }
        }
    }
}
