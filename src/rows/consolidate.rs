//! Adds up the weights of identical rows, by sorting their images. The sort spills past `work_mem`.

use super::hash::{self, KeyColumn};
use super::row_set::{RowSet, WEIGHT};
use super::sort::Sort;
use crate::delta::Edit;
use crate::error::Result;
use crate::pg::ffi::layout::{self, Cell, Layout};
use crate::pg::relation::Column;
use crate::pg::transaction::Scratch;
use pgrx::itemptr::item_pointer_to_u64;
use pgrx::pg_sys;

/// What is sorted: a number for the key, or without one for the image, then the image, the weight and the place.
const HEAD: usize = 8;
const TAIL: usize = 9;

/// Where a stored row is: its block and offset. No row is at 0.
pub type Tid = u64;

/// The name of the column that holds a row's place, as a `tid`.
pub const PLACE: &str = "place";

/// A row whose weights do not cancel.
#[derive(Default)]
pub struct ConsolidatedRow {
    /// The same for identical keys, or without a key, for identical rows.
    pub head: [u8; HEAD],
    pub image: Vec<u8>,
    pub weight: i64,
    /// Those of its stored copies that were added with one.
    pub places: Vec<Tid>,
}

/// Must be dropped before the memory context in which it was made.
pub struct Consolidator {
    pub columns: Vec<Column>,
    pub layout: Layout,
    key: Vec<(usize, KeyColumn)>,
    sort: Sort,
}

impl Consolidator {
    /// Rows come out with those of the same key together.
    pub fn new(columns: Vec<Column>, key: &[usize]) -> Self {
        let layout = Layout::new(&columns.iter().map(|column| (column.name.as_str(), column.of)).collect::<Vec<_>>());
        let key = key.iter().map(|&index| (index, columns[index].key_column())).collect();
        Self { columns, layout, key, sort: Sort::new() }
    }

    /// # Safety
    /// The cells are of this layout.
    pub unsafe fn add(&self, cells: &[Cell], weight: i8, place: Tid) {
        // SAFETY: promised by the caller.
        unsafe {
            let image = self.layout.image(cells);
            let head = match self.key[..] {
                [] => hash::of_image(image),
                // Rows are then written in the order of their index.
                [(index, _)] if self.layout.attribute(index).attbyval => cells[index].map_or(0, |it| it.value() as u64),
                _ => hash::for_sorting(self.key.iter().map(|&(index, column)| (column, cells[index]))),
            };
            self.add_image(head, image, weight, place);
        }
    }

    /// Adds a row that came out of another net of the same columns. A deleted one must have its places.
    pub fn add_again(&self, row: &ConsolidatedRow) {
        // SAFETY: the image is of these columns.
        unsafe {
            let cells = self.layout.cells(&row.image);
            row.places.iter().for_each(|&place| self.add(&cells, -1, place));
            (0..row.weight).for_each(|_| self.add(&cells, 1, 0));
        }
    }

    /// Rows with the same `head` come out together. Identical rows must have the same.
    pub fn add_image(&self, head: u64, image: &[u8], weight: i8, place: Tid) {
        self.sort.add(&[&head.to_be_bytes(), image, &weight.to_be_bytes(), &place.to_be_bytes()]);
    }

    /// Adds what the edit changes, and the places of its old rows.
    pub fn add_edit(&self, edit: Edit<&RowSet>) -> Result<()> {
        match edit {
            Edit::Replace { old, new } => self.add_all(old, -1).and_then(|()| self.add_all(new, 1)),
            Edit::Apply { change, old } => {
                old.map_or(Ok(()), |old| self.add_all(old, 0))?;
                self.add_all(change, 1)
            }
        }
    }

    /// Each row counts as `sign` times its weight, if it has one. One whose place is NULL is not there.
    pub fn add_all(&self, rows: &RowSet, sign: i8) -> Result<()> {
        let (positions, weight, place) =
            (rows.positions(&self.columns)?, rows.layout.position(WEIGHT), rows.layout.position(PLACE));
        // SAFETY: the types have been compared.
        rows.for_each(|cells| unsafe {
            let weight = weight.and_then(|index| cells[index]).map_or(1, |datum| datum.value() as i8);
            let place = place.map_or(Some(0), |index| cells[index].map(|tid| item_pointer_to_u64(*tid.cast_mut_ptr())));
            place.inspect(|&place| self.add(&layout::pick(cells, &positions), sign * weight, place));
            Ok(())
        })
    }

    /// What `visit` allocates is freed after each row. Nothing can be added afterwards.
    pub fn drain(&self, mut visit: impl FnMut(&mut ConsolidatedRow) -> Result<()>) -> Result<()> {
        let scratch = Scratch::new();
        let mut finish = |row: &mut ConsolidatedRow| if row.weight == 0 { Ok(()) } else { scratch.run(|| visit(row)) };
        let mut row = ConsolidatedRow::default();
        self.sort.drain(|record| {
            let (image, tail) = record[HEAD..].split_at(record.len() - HEAD - TAIL);
            if image != row.image {
                finish(&mut row)?;
                row.head.copy_from_slice(&record[..HEAD]);
                image.clone_into(&mut row.image);
                row.weight = 0;
                row.places.clear();
            }
            row.weight += i64::from(tail[0] as i8);
            row.places.extend(tail[1..].try_into().map(Tid::from_be_bytes).ok().filter(|&place| place != 0));
            Ok(())
        })?;
        finish(&mut row)
    }

    /// An empty set of rows with the net's columns and a weight.
    pub fn weighted(&self) -> RowSet {
        RowSet::with_extra(&self.columns, WEIGHT, pg_sys::INT4OID)
    }

    /// Adds a copy of the row for each unit of its weight.
    pub fn emit(&self, row: &ConsolidatedRow, into: &RowSet) {
        // SAFETY: the image is of this layout, and callers pass rows made by `weighted`.
        unsafe {
            let cells = self.layout.cells(&row.image);
            for _ in 0..row.weight.abs() {
                into.push(cells.iter().copied().chain([Some(row.weight.signum().into())]));
            }
        }
    }

    pub fn into_rows(self) -> Result<RowSet> {
        let rows = self.weighted();
        self.drain(|row| {
            self.emit(row, &rows);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The sums of the weights above and below zero.
    pub fn into_counts(self) -> Result<(i64, i64)> {
        let (mut above, mut below) = (0, 0);
        self.drain(|row| {
            *(if row.weight > 0 { &mut above } else { &mut below }) += row.weight.abs();
            Ok(())
        })?;
        Ok((above, below))
    }
}
