//! Turns a source's rows into the values that its log holds.
//!
//! A log keeps only the columns that its readers use, as a value of its own row type. For example, a log of `id` and
//! `total` packs the row `(7, 'open', 9.50)` as `(7, 9.50)`. An update that only changes the status is not logged.

use super::widening::SUPERSEDED_PREFIX;
use crate::pg::ffi::layout::{Cell, Layout, OwnedLayout};
use crate::pg::relation::trigger::{Firing, TriggerEvent};
use crate::pg::relation::{Relation, Visibility};
use pgrx::pg_sys::{self, HeapTuple, TupleTableSlot};

/// A row is logged as one value, which holds 1 GB at most.
pub const LARGEST_ROW: usize = 1000 << 20;

/// A changed row is over [`LARGEST_ROW`].
pub struct TooLarge;

/// A row as a value of a log's row type, with nothing stored out of line.
#[derive(PartialEq)]
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The datum lives as long as this value.
    pub(super) fn datum(&self) -> pg_sys::Datum {
        self.0.as_ptr().into()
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
    /// columns as they were gives neither.
    pub fn pack(&self, firing: &Firing) -> Result<[Option<Packed>; 2], TooLarge> {
        assert_eq!(firing.table(), self.table);
        let data = firing.data();
        // SAFETY: a row trigger has the first slot, and that of an update has the second too. Both are of this table.
        unsafe {
            match firing.event() {
                Some(TriggerEvent::Insert | TriggerEvent::Delete) => {
                    let row = self.form(data.tg_trigslot);
                    Ok([Some(self.flatten(row)?), None])
                }
                Some(TriggerEvent::Update) => {
                    let old = self.form(data.tg_trigslot);
                    let new = self.form(data.tg_newslot);
                    if bytes(old) == bytes(new) {
                        return Ok([None, None]);
                    }
                    Ok([Some(self.flatten(old)?), Some(self.flatten(new)?)])
                }
                Some(TriggerEvent::Truncate) | None => Ok([None, None]),
            }
        }
    }

    /// Visits each row of the table itself. What `visit` allocates is freed after each row.
    pub fn pack_all(&self, visibility: Visibility, mut visit: impl FnMut(Packed)) -> Result<(), TooLarge> {
        self.table.each_row(visibility, |slot| {
            // SAFETY: the slot holds a row of this table.
            visit(unsafe { self.flatten(self.form(slot)) }?);
            Ok(())
        })
    }

    /// # Safety
    /// There is a cell of the right type for each attribute of the row type.
    pub(super) unsafe fn pack_cells(&self, cells: impl IntoIterator<Item = Cell>) -> Result<Packed, TooLarge> {
        // SAFETY: promised by the caller.
        unsafe { self.flatten(self.row_type.form(cells)) }
    }

    /// A tuple of the row type, whose large values may still be stored out of line.
    unsafe fn form(&self, slot: *mut TupleTableSlot) -> HeapTuple {
        // SAFETY: callers pass a slot of this table, whose matched columns have the row type's types.
        unsafe {
            if i32::from((*slot).tts_nvalid) < self.needed_columns {
                pg_sys::slot_getsomeattrs_int(slot, self.needed_columns);
            }
            self.row_type.form(self.indexes.iter().map(|index| match *index {
                Some(index) if !*(*slot).tts_isnull.add(index) => Some(*(*slot).tts_values.add(index)),
                _ => None,
            }))
        }
    }

    /// Brings in the values that are stored out of line, which may be vacuumed away before they are read.
    unsafe fn flatten(&self, tuple: HeapTuple) -> Result<Packed, TooLarge> {
        // SAFETY: callers pass a tuple of the row type, which is then a valid value of that type too.
        unsafe {
            if (*(*tuple).t_data).t_infomask & pg_sys::HEAP_HASEXTERNAL as u16 == 0 {
                return Ok(Packed(bytes(tuple).to_vec()));
            }
            check_size(&self.row_type, &self.row_type.deform((*tuple).t_data))?;
            let flat =
                pg_sys::heap_copy_tuple_as_datum(tuple, self.row_type.as_ptr()).cast_mut_ptr::<pg_sys::varlena>();
            Ok(Packed(std::slice::from_raw_parts(flat.cast(), pgrx::varsize_any(flat)).to_vec()))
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
        let has_variable_length = layout.attribute(index).attlen == -1;
        if has_variable_length && let Some(value) = *cell {
            // SAFETY: promised by the caller.
            size += unsafe { pg_sys::toast_raw_datum_size(value) };
        }
    }
    if size > LARGEST_ROW { Err(TooLarge) } else { Ok(()) }
}

unsafe fn bytes<'a>(tuple: HeapTuple) -> &'a [u8] {
    // SAFETY: callers pass a tuple, which has `t_len` bytes.
    unsafe { std::slice::from_raw_parts((*tuple).t_data.cast(), (*tuple).t_len as usize) }
}
