//! Adds up the weights of identical rows.
//!
//! A change is a bag of rows, each with a weight of +1 or −1, and the same row may come and go several times. Only the
//! sum of its weights matters. So each row becomes a record of bytes, the records are sorted, and neighbours with the
//! same image are added up. The sort spills past `work_mem`.
//!
//! For example, `(7, 'open') −1`, `(7, 'paid') +1`, `(7, 'paid') −1` and `(7, 'sent') +1` consolidate to
//! `(7, 'open') −1` and `(7, 'sent') +1`.
//!
//! A record is the row's sort key, its image, its weight and its `tid`. The sort key is a number made of the key's
//! columns, so that the rows of one key come out together. Without a key it is a hash of the image.

use super::hash::{self, KeyColumn};
use super::image;
use super::row_set::{RowSet, WEIGHT};
use super::sort::Sort;
use super::tid::{self, NO_TID, TID_COLUMN, Tid};
use crate::delta::Edit;
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, Cells, OwnedLayout};
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::{self, Column};
use pgrx::pg_sys;

/// The same for identical keys, or without a key, for identical rows.
pub type SortHash = [u8; 8];

/// A row whose weights do not cancel.
#[derive(Default)]
pub struct ConsolidatedRow {
    pub sort_key: SortHash,
    pub image: Vec<u8>,
    pub weight: i64,
    /// Where its stored copies are, as far as that is known.
    pub tids: Vec<Tid>,
}

pub struct Consolidator {
    columns: Vec<Column>,
    layout: OwnedLayout,
    /// The position of each of the key's columns, and how it is hashed.
    key: Vec<(usize, KeyColumn)>,
    sort: Sort,
}

impl Consolidator {
    /// `key` has the positions of the columns by which rows are brought together.
    pub fn new(columns: Vec<Column>, key: &[usize]) -> Self {
        let layout = relation::layout_of(&columns);
        let key = key.iter().map(|&index| (index, KeyColumn::of(&columns[index]))).collect();
        Self { columns, layout, key, sort: Sort::new() }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Adds a row that is not stored.
    ///
    /// # Safety
    /// The cells are of the consolidator's columns.
    pub unsafe fn add(&self, cells: &[Cell], weight: i8) {
        // SAFETY: promised by the caller.
        unsafe { self.add_with_tid(cells, weight, NO_TID) }
    }

    /// Adds a row under a sort key of the caller's choice. Identical rows must get the same one.
    ///
    /// # Safety
    /// The image is of the consolidator's columns.
    pub unsafe fn add_image(&self, sort_key: u64, image: &[u8], weight: i8) {
        self.add_record(sort_key, image, weight, NO_TID);
    }

    /// Each row counts as `sign` times its weight, if it has one. If the rows have a `tid`, a row in which it is NULL
    /// stands for a stored row that was not found, and is left out.
    pub fn add_all(&self, rows: &RowSet, sign: i8) -> Result<()> {
        let positions = rows.positions(&self.columns)?;
        let weight_position = rows.layout().position(WEIGHT);
        let tid_position = rows.layout().position(TID_COLUMN);
        assert!(tid_position.is_none_or(|index| rows.layout().attribute(index).atttypid == pg_sys::TIDOID));
        rows.for_each(|cells| {
            let weight = match weight_position.and_then(|index| cells[index]) {
                Some(weight) => weight.value() as i8,
                None => 1,
            };
            let tid = match tid_position.map(|index| cells[index]) {
                None => NO_TID,
                Some(None) => return Ok(()),
                // SAFETY: the column's type has been checked.
                Some(Some(datum)) => unsafe { tid::of_datum(datum) },
            };
            // SAFETY: `positions` has compared the types.
            unsafe { self.add_with_tid(&layout::pick(cells, &positions), sign * weight, tid) };
            Ok(())
        })
    }

    /// Adds what the edit changes. Its old rows bring their `tid`s.
    pub(super) fn add_edit(&self, edit: Edit<&RowSet>) -> Result<()> {
        match edit {
            Edit::Replace { old, new } => {
                self.add_all(old, -1)?;
                self.add_all(new, 1)
            }
            Edit::Apply { change, old } => {
                if let Some(old) = old {
                    self.add_all(old, 0)?;
                }
                self.add_all(change, 1)
            }
        }
    }

    /// Adds a row that came out of another consolidator. A deleted row must have a `tid` for each unit of its weight.
    ///
    /// # Safety
    /// The other consolidator has the same columns.
    pub(super) unsafe fn add_again(&self, row: &ConsolidatedRow) {
        // SAFETY: promised by the caller.
        unsafe {
            let cells = self.cells_of(row);
            for &tid in &row.tids {
                self.add_with_tid(&cells, -1, tid);
            }
            for _ in 0..row.weight {
                self.add(&cells, 1);
            }
        }
    }

    unsafe fn add_with_tid(&self, cells: &[Cell], weight: i8, tid: Tid) {
        // SAFETY: callers pass cells of the consolidator's columns, and the sort copies the image.
        unsafe {
            let image = self.image_of(cells);
            let sort_key = match self.key[..] {
                [] => hash::of_image(image),
                // A key such as an integer is its own sort key, so that rows are written in the order of their index.
                [(index, _)] if self.layout.attribute(index).attbyval => {
                    cells[index].map_or(0, |value| value.value() as u64)
                }
                _ => hash::for_sorting(self.key.iter().map(|&(index, column)| (column, cells[index]))),
            };
            self.add_record(sort_key, image, weight, tid);
        }
    }

    fn add_record(&self, sort_key: u64, image: &[u8], weight: i8, tid: Tid) {
        self.sort.add(&[&sort_key.to_be_bytes(), image, &weight.to_be_bytes(), &tid.to_be_bytes()]);
    }

    /// Visits the rows whose weights do not cancel. What `visit` allocates is freed after each row. Nothing can be
    /// added afterwards.
    pub fn drain(&self, mut visit: impl FnMut(&mut ConsolidatedRow) -> Result<()>) -> Result<()> {
        let mut scratch = Scratch::new();
        let mut finish = |row: &mut ConsolidatedRow| if row.weight == 0 { Ok(()) } else { scratch.run(|| visit(row)) };
        let mut row = ConsolidatedRow::default();
        self.sort.drain(|bytes| {
            let record = Record::decode(bytes).expect("a sorted record has all its parts");
            if record.image != row.image {
                finish(&mut row)?;
                row.sort_key = record.sort_key;
                record.image.clone_into(&mut row.image);
                row.weight = 0;
                row.tids.clear();
            }
            row.weight += i64::from(record.weight);
            if record.tid != NO_TID {
                row.tids.push(record.tid);
            }
            Ok(())
        })?;
        finish(&mut row)
    }

    /// # Safety
    /// The cells are of the consolidator's columns, and the current memory context outlives `'a`.
    pub(super) unsafe fn image_of<'a>(&self, cells: &[Cell]) -> &'a [u8] {
        // SAFETY: promised by the caller.
        unsafe { image::of_row(&self.layout, cells) }
    }

    /// The cells live as long as the current memory context.
    ///
    /// # Safety
    /// The row came out of a consolidator with these columns.
    pub(super) unsafe fn cells_of(&self, row: &ConsolidatedRow) -> Cells {
        // SAFETY: promised by the caller.
        unsafe { image::to_cells(&self.layout, &row.image) }
    }

    /// An empty set of rows with the consolidator's columns and a weight.
    pub fn weighted(&self) -> RowSet {
        RowSet::weighted(&self.columns)
    }

    /// Adds to the set a copy of the row for each unit of its weight.
    ///
    /// # Safety
    /// The row came out of a consolidator with these columns, and [`Self::weighted`] made the set.
    pub(super) unsafe fn copy_into(&self, row: &ConsolidatedRow, into: &RowSet) {
        let sign = row.weight.signum() as i32;
        // SAFETY: promised by the caller.
        unsafe {
            // Most rows can be copied as they are, which costs a fraction of taking them apart.
            if let Some(mut tuple) = image::with_integer(&row.image, sign) {
                for _ in 0..row.weight.abs() {
                    into.push_tuple(&mut tuple);
                }
                return;
            }
            let cells = self.cells_of(row);
            for _ in 0..row.weight.abs() {
                into.push(cells.iter().copied().chain([Some(sign.into())]));
            }
        }
    }

    /// The consolidated rows, each with a weight of +1 or −1.
    pub fn into_rows(self) -> Result<RowSet> {
        let rows = self.weighted();
        self.drain(|row| {
            // SAFETY: the row and the set are this consolidator's own.
            unsafe { self.copy_into(row, &rows) };
            Ok(())
        })?;
        Ok(rows)
    }
}

/// What [`Consolidator::add_record`] has put into the sort.
struct Record<'a> {
    sort_key: SortHash,
    image: &'a [u8],
    weight: i8,
    tid: Tid,
}

impl<'a> Record<'a> {
    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (sort_key, rest) = bytes.split_first_chunk()?;
        let (rest, tid) = rest.split_last_chunk()?;
        let (weight, image) = rest.split_last()?;
        Some(Self { sort_key: *sort_key, image, weight: *weight as i8, tid: Tid::from_be_bytes(*tid) })
    }
}
