//! A tuple's columns, and its values as cells.

use super::{compat, text};
use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::{SmallVec, smallvec};

/// A value, or NULL.
pub type Cell = Option<Datum>;

/// One for each column. Rows are many and mostly narrow, so these stay off the heap.
pub type Each<T> = SmallVec<[T; 16]>;
pub type Cells = Each<Cell>;

/// The columns of some rows. It lives as long as the memory context in which it was made.
#[derive(Clone, Copy)]
pub struct Layout(pub pg_sys::TupleDesc);

impl Layout {
    /// From each column's name, and its type, modifier and collation.
    pub fn new(columns: &[(&str, (Oid, i32, Oid))]) -> Self {
        // SAFETY: the descriptor has room for every entry.
        unsafe {
            let descriptor = pg_sys::CreateTemplateTupleDesc(columns.len() as i32);
            for (number, &(name, (of, modifier, collation))) in (1..).zip(columns) {
                pg_sys::TupleDescInitEntry(descriptor, number, text::palloc(name), of, modifier, 0);
                pg_sys::TupleDescInitEntryCollation(descriptor, number, collation);
            }
            Self(descriptor)
        }
    }

    pub fn width(self) -> usize {
        // SAFETY: the descriptor is valid.
        unsafe { (*self.0).natts as usize }
    }

    pub fn attribute<'a>(self, index: usize) -> &'a pg_sys::FormData_pg_attribute {
        assert!(index < self.width());
        // SAFETY: the index is in range.
        unsafe { compat::attribute(self.0, index) }
    }

    pub fn position(self, name: &str) -> Option<usize> {
        (0..self.width()).find(|&index| is_named(self.attribute(index), name))
    }

    /// # Safety
    /// The tuple is of this layout, or of its first columns.
    pub unsafe fn deform(self, header: pg_sys::HeapTupleHeader) -> Cells {
        let mut values: Each<Datum> = smallvec![Datum::null(); self.width()];
        let mut nulls: Each<bool> = smallvec![true; self.width()];
        let mut tuple = pg_sys::HeapTupleData { t_data: header, ..Default::default() };
        // SAFETY: both arrays have an element for each column.
        unsafe { pg_sys::heap_deform_tuple(&mut tuple, self.0, values.as_mut_ptr(), nulls.as_mut_ptr()) };
        values.iter().zip(&nulls).map(|(&value, null)| (!null).then_some(value)).collect()
    }
}

pub fn pick(cells: &[Cell], indexes: &[usize]) -> Cells {
    indexes.iter().map(|&index| cells[index]).collect()
}

/// Cells as PostgreSQL takes them: the values, and which are NULL.
pub fn split(cells: impl IntoIterator<Item = Cell>) -> (Each<Datum>, Each<bool>) {
    let (mut values, mut nulls) = (Each::new(), Each::new());
    for cell in cells {
        values.push(cell.unwrap_or(Datum::null()));
        nulls.push(cell.is_none());
    }
    (values, nulls)
}

/// For the ASCII names of freshet's own columns.
fn is_named(attribute: &pg_sys::FormData_pg_attribute, name: &str) -> bool {
    let own = &attribute.attname.data;
    own.get(name.len()) == Some(&0) && own.iter().zip(name.bytes()).all(|(&a, b)| a as u8 == b)
}

/// The cells at these indexes, which live as long as the slot's tuple.
///
/// # Safety
/// The slot holds a tuple that has these columns.
pub unsafe fn from_slot(slot: *mut pg_sys::TupleTableSlot, indexes: impl IntoIterator<Item = usize>) -> Cells {
    // SAFETY: promised by the caller.
    unsafe {
        let width = (*(*slot).tts_tupleDescriptor).natts;
        if i32::from((*slot).tts_nvalid) < width {
            pg_sys::slot_getsomeattrs_int(slot, width);
        }
        indexes
            .into_iter()
            .map(|index| (!*(*slot).tts_isnull.add(index)).then(|| *(*slot).tts_values.add(index)))
            .collect()
    }
}
