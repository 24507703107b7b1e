//! One row's values, for code that may not handle PostgreSQL's datums itself.

use crate::pg::ffi::layout::{Cell, Cells};
use crate::pg::relation::Column;

/// A row together with the columns that it was read as. It borrows from whatever it was read from.
pub struct Values<'a> {
    cells: Cells,
    columns: &'a [Column],
}

impl<'a> Values<'a> {
    /// # Safety
    /// There is a cell of the right type for each column, and its memory outlives `'a`.
    pub unsafe fn new(cells: Cells, columns: &'a [Column]) -> Self {
        Self { cells, columns }
    }

    pub fn width(&self) -> usize {
        self.cells.len()
    }

    /// The cells, for code that takes them to be of these columns. Panics if the row was read as other types.
    #[track_caller]
    pub fn cells_as(&self, columns: &[Column]) -> &[Cell] {
        assert!(Column::have_same_base_types(self.columns, columns), "a row was read as other columns");
        &self.cells
    }

    /// The row with NULL in each column that `is_left_out` picks.
    pub fn without(&self, is_left_out: impl Fn(&Column) -> bool) -> Self {
        let kept = |(column, cell): (&Column, &Cell)| if is_left_out(column) { None } else { *cell };
        Self { cells: self.columns.iter().zip(&self.cells).map(kept).collect(), columns: self.columns }
    }

    /// Whether both rows have their NULLs in the same columns.
    pub fn has_nulls_of(&self, other: &Values) -> bool {
        self.cells.iter().map(Option::is_none).eq(other.cells.iter().map(Option::is_none))
    }
}
