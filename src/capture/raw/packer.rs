//! Turns a source's rows into the values that its log holds.

use super::batch::Packed;
use super::widening::SUPERSEDED_PREFIX;
use crate::pg::ffi::layout::{self, Cell, Layout, OwnedLayout};
use crate::pg::relation::trigger::{Firing, TriggerEvent};
use crate::pg::relation::{Relation, Visibility};
use pgrx::pg_sys;

/// A row is logged as one value, which holds 1 GB at most.
pub const LARGEST_ROW: usize = 1000 << 20;

/// Turns the rows of one table into values of a log's row type, matching columns by name.
pub struct Packer {
    table: Relation,
    row_type: OwnedLayout,
    /// For each column of the row type, its index in the table's tuples.
    indexes: Vec<Option<usize>>,
    /// The columns of the row type that the table does not have, or has with another type.
    pub unmatched: Vec<String>,
}

/// A changed row that is over [`LARGEST_ROW`].
pub struct TooLarge;

impl Packer {
    pub fn new(table: Relation, row_type: Relation) -> Self {
        let available = table.columns();
        let wanted = row_type.columns();
        // SAFETY: an open relation has a descriptor.
        let row_type = row_type.with(|relation| unsafe { Layout::from_raw(&relation.rd_att) }.copy());
        let mut packer = Self { table, indexes: vec![None; row_type.width()], row_type, unmatched: Vec::new() };
        for column in wanted {
            match available.iter().find(|it| it.name == column.name && it.has_base_type_of(&column)) {
                Some(found) => packer.indexes[column.number as usize - 1] = Some(found.number as usize - 1),
                None if column.name.starts_with(SUPERSEDED_PREFIX) => {}
                None => packer.unmatched.push(column.name),
            }
        }
        packer
    }

    /// The firing's row, and for an update its new version. None if the update leaves the columns as they were.
    pub fn pack(&self, firing: &Firing) -> Result<[Option<Packed>; 2], TooLarge> {
        assert_eq!(firing.table(), self.table);
        // SAFETY: a row trigger has the first slot, and an update's the second, both of the packer's table.
        unsafe {
            match firing.event() {
                Some(TriggerEvent::Insert | TriggerEvent::Delete) => {
                    Ok([Some(self.flatten(self.form(firing.data().tg_trigslot))?), None])
                }
                Some(TriggerEvent::Update) => {
                    let (old, new) = (self.form(firing.data().tg_trigslot), self.form(firing.data().tg_newslot));
                    if bytes(old) == bytes(new) {
                        Ok([None, None])
                    } else {
                        Ok([Some(self.flatten(old)?), Some(self.flatten(new)?)])
                    }
                }
                _ => Ok([None, None]),
            }
        }
    }

    /// Visits each row of the table itself. What `visit` allocates is freed after each.
    pub fn pack_all(&self, seen: Visibility, mut visit: impl FnMut(Packed)) -> Result<(), TooLarge> {
        // SAFETY: each row is packed while the slot holds it.
        self.table.each_row(seen, |slot| unsafe { self.flatten(self.form(slot)).map(&mut visit) })
    }

    /// # Safety
    /// There is a cell of the right type for each attribute of the row type.
    pub unsafe fn pack_cells(&self, cells: Vec<Cell>) -> Result<Packed, TooLarge> {
        let (mut values, mut nulls) = layout::split(cells);
        // SAFETY: promised by the caller.
        unsafe {
            self.flatten(pg_sys::heap_form_tuple(self.row_type.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr()))
        }
    }

    unsafe fn form(&self, slot: *mut pg_sys::TupleTableSlot) -> pg_sys::HeapTuple {
        // SAFETY: callers pass a slot of the packer's table, whose columns have the row type's types.
        unsafe {
            let needed = self.indexes.iter().flatten().max().map_or(0, |last| *last as i32 + 1);
            if i32::from((*slot).tts_nvalid) < needed {
                pg_sys::slot_getsomeattrs_int(slot, needed);
            }
            let cell = |index: &Option<usize>| {
                index.filter(|&it| !*(*slot).tts_isnull.add(it)).map(|it| *(*slot).tts_values.add(it))
            };
            let (mut values, mut nulls) = layout::split(self.indexes.iter().map(cell));
            pg_sys::heap_form_tuple(self.row_type.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr())
        }
    }

    /// Brings in the values that are stored out of line, which may be vacuumed away before they are read.
    unsafe fn flatten(&self, tuple: pg_sys::HeapTuple) -> Result<Packed, TooLarge> {
        // SAFETY: callers pass a tuple of the row type, which is then a valid value of it too.
        unsafe {
            if (*(*tuple).t_data).t_infomask & pg_sys::HEAP_HASEXTERNAL as u16 == 0 {
                return Ok(Packed::new(bytes(tuple)));
            }
            check_size(&self.row_type, &self.row_type.deform((*tuple).t_data))?;
            let flat =
                pg_sys::heap_copy_tuple_as_datum(tuple, self.row_type.as_ptr()).cast_mut_ptr::<pg_sys::varlena>();
            Ok(Packed::new(std::slice::from_raw_parts(flat.cast(), pgrx::varsize_any(flat))))
        }
    }
}

/// # Safety
/// The cells are of this layout.
pub unsafe fn check_size(layout: &Layout, cells: &[Cell]) -> Result<(), TooLarge> {
    let varlenas = cells.iter().enumerate().filter(|(index, _)| layout.attribute(*index).attlen == -1);
    // SAFETY: promised by the caller.
    let sizes = varlenas.filter_map(|(_, cell)| *cell).map(|value| unsafe { pg_sys::toast_raw_datum_size(value) });
    if sizes.sum::<usize>() > LARGEST_ROW { Err(TooLarge) } else { Ok(()) }
}

unsafe fn bytes<'a>(tuple: pg_sys::HeapTuple) -> &'a [u8] {
    // SAFETY: callers pass a tuple, which has `t_len` bytes.
    unsafe { std::slice::from_raw_parts((*tuple).t_data.cast(), (*tuple).t_len as usize) }
}
