//! Turns a source's rows into the values that its log holds.
//!
//! A log keeps only the columns that its readers use, as a value of its own row type. For example, a log of `id` and
//! `total` packs the row `(7, 'open', 9.50)` as `(7, 9.50)`. An update that only changes the status is not logged.

use super::format::ValueKey;
use super::packed::Packed;
use super::widening::SUPERSEDED_PREFIX;
use crate::pg::ffi::layout::{Cell, Cells, Layout, OwnedLayout};
use crate::pg::ffi::toast::{self, ToastPointer};
use crate::pg::relation::trigger::{Firing, TriggerEvent};
use crate::pg::relation::{Relation, Visibility};
use pgrx::pg_sys::{self, Datum, TupleTableSlot};

/// A row is logged as one value, which holds 1 GB at most.
pub const LARGEST_ROW: usize = 1000 << 20;

/// A changed row is over [`LARGEST_ROW`].
pub struct TooLarge;

/// A value that is stored out of line, and that an update has left as it was.
pub struct UnchangedValue<'a> {
    pub pointer: ToastPointer,
    row_type: &'a Layout,
    attribute: usize,
    datum: Datum,
}

impl UnchangedValue<'_> {
    /// The OID of the log's row type, and the index of the attribute that the value belongs in.
    pub fn place(&self) -> [i64; 2] {
        [self.row_type.row_type().to_u32().into(), self.attribute as i64]
    }

    /// A row that has this value, and NULL in all other attributes.
    pub fn as_row(&self) -> Packed {
        let mut cells = Cells::from_elem(None, self.row_type.width());
        // SAFETY: the datum is of the attribute's type, which has a variable length, and its row is still there.
        unsafe {
            cells[self.attribute] = Some(toast::fetched(self.datum));
            Packed::new(self.row_type, cells)
        }
    }
}

/// Turns the rows of one table into values of a log's row type. Columns are matched by name.
pub struct Packer {
    table: Relation,
    row_type: OwnedLayout,
    /// For each attribute of the row type, its index in the table's tuples.
    indexes: Vec<Option<usize>>,
    /// How many of a tuple's first columns must be deformed to reach all of those.
    needed_columns: i32,
    /// The attributes of the row type that the table does not have, or has with another type.
    pub unmatched: Vec<String>,
}

impl Packer {
    pub fn new(table: Relation, row_type: Relation) -> Self {
        let available = table.columns();
        let attributes = row_type.columns();
        let layout = row_type.layout();
        let mut indexes = vec![None; layout.width()];
        let mut unmatched = Vec::new();
        for attribute in attributes {
            match available.iter().find(|column| column.name == attribute.name && column.has_base_type_of(&attribute)) {
                Some(column) => indexes[attribute.index()] = Some(column.index()),
                None if attribute.name.starts_with(SUPERSEDED_PREFIX) => {}
                None => unmatched.push(attribute.name),
            }
        }
        let needed_columns = indexes.iter().flatten().max().map_or(0, |&last| last as i32 + 1);
        Self { table, row_type: layout, indexes, needed_columns, unmatched }
    }

    /// The row that the trigger fires for, and for an update its new version too. An update that leaves the logged
    /// columns as they were gives neither. Both its rows leave out each value for which `keep_apart` gives a key.
    pub fn pack(
        &self,
        firing: &Firing,
        keep_apart: impl Fn(&UnchangedValue) -> Option<ValueKey>,
    ) -> Result<[Option<Packed>; 2], TooLarge> {
        assert_eq!(firing.table(), self.table);
        let data = firing.data();
        // SAFETY: a row trigger has the first slot, and that of an update has the second too. Both are of this table.
        unsafe {
            match firing.event() {
                Some(TriggerEvent::Insert | TriggerEvent::Delete) => {
                    Ok([Some(self.pack_slot(data.tg_trigslot)?), None])
                }
                Some(TriggerEvent::Update) => {
                    let old = Packed::new(&self.row_type, self.cells(data.tg_trigslot));
                    let new = Packed::new(&self.row_type, self.cells(data.tg_newslot));
                    if old.bytes() == new.bytes() {
                        return Ok([None, None]);
                    }
                    if !old.has_value_out_of_line() && !new.has_value_out_of_line() {
                        return Ok([Some(old), Some(new)]);
                    }
                    let old = self.cells(data.tg_trigslot).collect();
                    let new = self.cells(data.tg_newslot).collect();
                    Ok(self.pack_large_update(old, new, keep_apart)?.map(Some))
                }
                Some(TriggerEvent::Truncate) | None => Ok([None, None]),
            }
        }
    }

    /// Visits each row of the table itself. What `visit` allocates is freed after each row.
    pub fn pack_all(&self, visibility: Visibility, mut visit: impl FnMut(Packed)) -> Result<(), TooLarge> {
        self.table.each_row(visibility, |slot| {
            // SAFETY: the slot holds a row of this table.
            visit(unsafe { self.pack_slot(slot) }?);
            Ok(())
        })
    }

    /// # Safety
    /// There is a cell of the right type for each attribute of the row type.
    pub(super) unsafe fn pack_cells(&self, cells: Cells) -> Result<Packed, TooLarge> {
        // SAFETY: promised by the caller.
        unsafe {
            check_size(&self.row_type, &cells)?;
            Ok(self.pack_fetched(cells))
        }
    }

    unsafe fn pack_slot(&self, slot: *mut TupleTableSlot) -> Result<Packed, TooLarge> {
        // SAFETY: callers pass a slot with a stored row of this table.
        unsafe {
            let row = Packed::new(&self.row_type, self.cells(slot));
            if row.has_value_out_of_line() { self.pack_cells(self.cells(slot).collect()) } else { Ok(row) }
        }
    }

    unsafe fn pack_large_update(
        &self,
        mut old: Cells,
        mut new: Cells,
        keep_apart: impl Fn(&UnchangedValue) -> Option<ValueKey>,
    ) -> Result<[Packed; 2], TooLarge> {
        let row_type: &Layout = &self.row_type;
        let mut left_out = Vec::new();
        // SAFETY: callers pass cells of the row type. Only a value of variable length is asked for its pointer.
        unsafe {
            check_size(row_type, &old)?;
            check_size(row_type, &new)?;
            for attribute in (0..row_type.width()).filter(|&attribute| row_type.has_variable_length(attribute)) {
                if let (Some(datum), Some(later)) = (old[attribute], new[attribute])
                    && let Some(pointer) = ToastPointer::of(datum)
                    && ToastPointer::of(later) == Some(pointer)
                    && let Some(key) = keep_apart(&UnchangedValue { pointer, row_type, attribute, datum })
                {
                    left_out.push(key);
                    old[attribute] = None;
                    new[attribute] = None;
                }
            }
            let mut rows = [self.pack_fetched(old), self.pack_fetched(new)];
            for row in &mut rows {
                row.left_out = left_out.as_slice().into();
            }
            Ok(rows)
        }
    }

    /// A cell for each attribute of the row type. Large values may still be stored out of line.
    unsafe fn cells(&self, slot: *mut TupleTableSlot) -> impl Iterator<Item = Cell> {
        // SAFETY: callers pass a slot of this table, whose matched columns have the row type's types.
        unsafe {
            if i32::from((*slot).tts_nvalid) < self.needed_columns {
                pg_sys::slot_getsomeattrs_int(slot, self.needed_columns);
            }
            self.indexes.iter().map(move |index| match *index {
                Some(index) if !*(*slot).tts_isnull.add(index) => Some(*(*slot).tts_values.add(index)),
                _ => None,
            })
        }
    }

    /// Brings in the values that are stored out of line, which may be vacuumed away before they are read.
    unsafe fn pack_fetched(&self, mut cells: Cells) -> Packed {
        // SAFETY: callers pass cells of the row type.
        unsafe {
            for (index, cell) in cells.iter_mut().enumerate() {
                if self.row_type.has_variable_length(index) {
                    *cell = cell.map(|value| toast::fetched(value));
                }
            }
            Packed::new(&self.row_type, cells)
        }
    }
}

/// Measures a row without fetching or decompressing its values.
///
/// # Safety
/// The cells are of this layout.
pub(super) unsafe fn check_size(layout: &Layout, cells: &[Cell]) -> Result<(), TooLarge> {
    let mut size = 0;
    for (index, cell) in cells.iter().enumerate() {
        if layout.has_variable_length(index)
            && let Some(value) = *cell
        {
            // SAFETY: promised by the caller.
            size += unsafe { pg_sys::toast_raw_datum_size(value) };
        }
    }
    if size > LARGEST_ROW { Err(TooLarge) } else { Ok(()) }
}
