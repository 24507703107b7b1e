//! What a preview would have written to a table, and the table as it would be then.
//!
//! An *overlay* has the `tid`s of the stored rows that would be gone, and the rows that would be new. Each new row gets
//! a `tid` that no stored row can have. So a later write of the same preview can delete it, as it would a stored row.
//!
//! For example, a table has `(monday, 10)` at `(0,1)`, and a preview replaces it by `(monday, 15)`. The overlay then
//! hides `(0,1)`, and has `(monday, 15)` at `(0,32767)`. A search for `monday` finds only the new row.

use super::hash::{self, KeyColumn};
use super::image;
use super::result_set::ResultSet;
use super::row_set::RowSet;
use super::tid::{self, TID_COLUMN, Tid};
use crate::error::{Error, Result};
use crate::pg::ffi::layout::{self, Cell, Cells, OwnedLayout};
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::{self, Column};
use pgrx::pg_sys;
use std::collections::{HashMap, HashSet};

/// No page has so many rows. The block of a new row's `tid` is the row's number.
const OFFSET_OF_NEW_ROWS: Tid = 0x7fff;

/// About what an entry takes in a hash table, be it here or in the executor.
const BYTES_PER_ENTRY: usize = 64;

pub struct Overlay {
    columns: Vec<Column>,
    /// The `tid` of each stored row that is gone.
    hidden: RowSet,
    /// Each row that was added, with its `tid`.
    added: RowSet,
    /// For each of those, whether a later write has deleted it.
    is_withdrawn: Vec<bool>,
    added_bytes: usize,
}

impl Overlay {
    pub(super) fn new(columns: &[Column]) -> Self {
        Self {
            columns: columns.to_vec(),
            hidden: RowSet::with_extra(&[], TID_COLUMN, pg_sys::TIDOID),
            added: RowSet::with_extra(columns, TID_COLUMN, pg_sys::TIDOID),
            is_withdrawn: Vec::new(),
            added_bytes: 0,
        }
    }

    pub(super) fn is_for(&self, columns: &[Column]) -> bool {
        self.columns == columns
    }

    pub(super) fn delete(&mut self, place: Tid) {
        match number_of_new_row(place) {
            Some(number) => self.is_withdrawn[number] = true,
            // SAFETY: the set has a `tid` and nothing else.
            None => unsafe { self.hidden.push_with_tid([], place) },
        }
    }

    /// # Safety
    /// The cells are of the overlay's columns.
    pub(super) unsafe fn insert(&mut self, cells: &[Cell], bytes: usize) {
        let place = ((self.is_withdrawn.len() as Tid) << 32) | OFFSET_OF_NEW_ROWS;
        // SAFETY: promised by the caller.
        unsafe { self.added.push_with_tid(cells.iter().copied(), place) };
        self.is_withdrawn.push(false);
        self.added_bytes += bytes;
    }

    /// A copy of the `tid`s of the stored rows that are gone.
    pub fn hidden_rows(&self) -> Result<RowSet> {
        let copy = RowSet::with_extra(&[], TID_COLUMN, pg_sys::TIDOID);
        self.each_hidden(|place| {
            // SAFETY: the set has a `tid` and nothing else.
            unsafe { copy.push_with_tid([], place) }
        })?;
        Ok(copy)
    }

    /// A copy of the new rows, each with its `tid`.
    pub fn new_rows(&self) -> Result<RowSet> {
        let copy = RowSet::with_extra(&self.columns, TID_COLUMN, pg_sys::TIDOID);
        // SAFETY: the copy has the overlay's columns.
        self.each_new(|cells, place| unsafe { copy.push_with_tid(cells.iter().copied(), place) })?;
        Ok(copy)
    }

    /// Gives `output` a row for each `tid` that is gone, and one for each new row in the form that `as_value` gives it.
    ///
    /// # Safety
    /// The output has a `tid`, and a column of the type that `as_value` makes.
    pub(super) unsafe fn report(&self, output: &ResultSet, as_value: impl Fn(&[Cell]) -> pg_sys::Datum) -> Result<()> {
        // SAFETY: promised by the caller.
        unsafe {
            self.each_hidden(|place| {
                let mut pointer = tid::item_pointer(place);
                output.push_cells([Some((&raw mut pointer).into()), None]);
            })?;
            self.each_new(|cells, _| output.push_cells([None, Some(as_value(cells))]))
        }
    }

    fn each_hidden(&self, mut visit: impl FnMut(Tid)) -> Result<()> {
        self.hidden.for_each(|cells| {
            // SAFETY: the set has a `tid` and nothing else.
            visit(cells[0].map_or(tid::NO_TID, |place| unsafe { tid::of_datum(place) }));
            Ok(())
        })
    }

    fn each_new(&self, mut visit: impl FnMut(&[Cell], Tid)) -> Result<()> {
        let width = self.columns.len();
        self.added.for_each(|cells| {
            // SAFETY: the `tid` follows the overlay's columns.
            let place = cells[width].map_or(tid::NO_TID, |place| unsafe { tid::of_datum(place) });
            if number_of_new_row(place).is_some_and(|number| !self.is_withdrawn[number]) {
                visit(&cells[..width], place);
            }
            Ok(())
        })
    }
}

fn number_of_new_row(place: Tid) -> Option<usize> {
    if place & 0xffff == OFFSET_OF_NEW_ROWS { Some((place >> 32) as usize) } else { None }
}

/// Raises `NoPreview` unless a hash table of so many rows, with so many bytes of values, fits `work_mem`.
pub fn require_room(rows: u64, bytes: usize) -> Result<()> {
    // SAFETY: a backend has one thread.
    let room = unsafe { pg_sys::work_mem } as usize * 1024;
    if rows as usize * BYTES_PER_ENTRY + bytes > room { Err(Error::NoPreview) } else { Ok(()) }
}

/// An overlay in memory, where its rows can be found by their table's key.
pub(super) struct OverlayIndex {
    layout: OwnedLayout,
    key_columns: Vec<KeyColumn>,
    hidden: HashSet<Tid>,
    /// The `tid` and the image of each new row, by the hash of its key.
    new_rows: HashMap<i32, Vec<(Tid, Vec<u8>)>>,
}

impl OverlayIndex {
    /// `key` has positions among the overlay's columns.
    pub fn new(overlay: &Overlay, key: &[usize]) -> Result<Self> {
        require_room(overlay.hidden.count() + overlay.added.count(), overlay.added_bytes)?;
        let mut index = Self {
            layout: relation::layout_of(&overlay.columns),
            key_columns: key.iter().map(|&position| KeyColumn::of(&overlay.columns[position])).collect(),
            hidden: HashSet::new(),
            new_rows: HashMap::new(),
        };
        overlay.each_hidden(|place| _ = index.hidden.insert(place))?;
        // SAFETY: the cells are of the overlay's columns, and the image is copied.
        overlay.each_new(|cells, place| unsafe {
            let hash = index.hash_of(&layout::pick(cells, key));
            let image = image::of_row(&index.layout, cells).to_vec();
            index.new_rows.entry(hash).or_default().push((place, image));
        })?;
        Ok(index)
    }

    pub fn hides(&self, place: Tid) -> bool {
        self.hidden.contains(&place)
    }

    /// Visits the new rows whose key has the hash of this one, for as long as `visit` returns true. Tells whether it
    /// always did.
    ///
    /// # Safety
    /// The cells are of the key's columns.
    pub unsafe fn find(&self, key: &[Cell], visit: impl FnMut(Cells, Tid) -> bool) -> bool {
        // SAFETY: promised by the caller.
        let hash = unsafe { self.hash_of(key) };
        self.visit(self.new_rows.get(&hash).into_iter().flatten(), visit)
    }

    /// As [`Self::find`], for all the new rows.
    pub fn scan(&self, visit: impl FnMut(Cells, Tid) -> bool) -> bool {
        self.visit(self.new_rows.values().flatten(), visit)
    }

    fn visit<'a>(
        &self,
        mut rows: impl Iterator<Item = &'a (Tid, Vec<u8>)>,
        mut visit: impl FnMut(Cells, Tid) -> bool,
    ) -> bool {
        let mut scratch = Scratch::new();
        // SAFETY: each image is of this layout, and its cells are visited before they are freed.
        rows.all(|(place, image)| scratch.run(|| visit(unsafe { image::to_cells(&self.layout, image) }, *place)))
    }

    unsafe fn hash_of(&self, key: &[Cell]) -> i32 {
        // SAFETY: callers pass cells of the key's columns.
        unsafe { hash::of_key(self.key_columns.iter().copied().zip(key.iter().copied())) }
    }
}
