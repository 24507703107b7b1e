//! Rows as bytes. Two rows have the same image only if they are identical: `json` has no equality, and
//! `1.0` to `1.00` is a change.

use super::canonical::canonical;
use super::{compat, text};
use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::{SmallVec, smallvec};

/// A value, or NULL.
pub(super) type Cell = Option<Datum>;

/// One for each column. Rows are many and mostly narrow, so these stay off the heap.
pub(super) type Each<T> = SmallVec<[T; 16]>;
pub(super) type Cells = Each<Cell>;

/// How far a minimal tuple starts into the header of a heap tuple.
const MINIMAL_TUPLE_OFFSET: usize = 8;

/// The columns of some rows. It lives as long as the memory context in which it was made.
#[derive(Clone, Copy)]
pub(super) struct Layout(pub pg_sys::TupleDesc);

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

    /// The image lives as long as the current memory context.
    ///
    /// # Safety
    /// The cells are of this layout.
    pub unsafe fn image<'a>(self, cells: &[Cell]) -> &'a [u8] {
        // SAFETY: once nothing is compressed or stored elsewhere, a tuple's bytes follow from its values.
        unsafe {
            let (mut values, mut nulls) = split(self.plain(cells));
            let tuple = compat::form_minimal_tuple(self.0, values.as_mut_ptr(), nulls.as_mut_ptr());
            std::slice::from_raw_parts(tuple.cast(), (*tuple).t_len as usize)
        }
    }

    /// The cells with nothing compressed or stored elsewhere, and each in its canonical form.
    ///
    /// # Safety
    /// The cells are of this layout.
    pub unsafe fn plain(self, cells: &[Cell]) -> impl Iterator<Item = Cell> {
        cells.iter().enumerate().map(move |(index, cell)| {
            let (attribute, value) = (self.attribute(index), (*cell)?);
            // SAFETY: promised by the caller.
            Some(unsafe {
                match attribute.attlen {
                    _ if attribute.attbyval => value,
                    -1 => canonical(detoasted(value), attribute.atttypid),
                    _ => canonical(value, attribute.atttypid),
                }
            })
        })
    }

    /// The cells live as long as the current memory context.
    ///
    /// # Safety
    /// The image is of this layout.
    pub unsafe fn cells(self, image: &[u8]) -> Cells {
        // SAFETY: the copy is aligned, and has room for the part of the header that an image lacks.
        unsafe {
            let header = pg_sys::palloc(MINIMAL_TUPLE_OFFSET + image.len()).cast::<u8>();
            header.add(MINIMAL_TUPLE_OFFSET).copy_from_nonoverlapping(image.as_ptr(), image.len());
            self.deform(header.cast())
        }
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

pub(super) fn pick(cells: &[Cell], indexes: &[usize]) -> Cells {
    indexes.iter().map(|&index| cells[index]).collect()
}

/// Cells as PostgreSQL takes them: the values, and which are NULL.
pub(super) fn split(cells: impl IntoIterator<Item = Cell>) -> (Each<Datum>, Each<bool>) {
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

/// # Safety
/// The datum is of a type of variable length.
unsafe fn detoasted(datum: Datum) -> Datum {
    let value = datum.cast_mut_ptr();
    // SAFETY: promised by the caller.
    unsafe {
        let is_plain = pgrx::varatt_is_4b_u(value) || (pgrx::varatt_is_1b(value) && !pgrx::varatt_is_1b_e(value));
        if is_plain { datum } else { pg_sys::pg_detoast_datum_packed(value).into() }
    }
}

/// The cells at these indexes, which live as long as the slot's tuple.
///
/// # Safety
/// The slot holds a tuple that has these columns.
pub(super) unsafe fn from_slot(slot: *mut pg_sys::TupleTableSlot, indexes: impl IntoIterator<Item = usize>) -> Cells {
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

/// The bytes of one value, whose type has this length and way of being passed.
///
/// # Safety
/// The datum is of such a type.
pub(super) unsafe fn bytes(datum: Datum, length: i16, by_value: bool) -> SmallVec<[u8; 32]> {
    // SAFETY: promised by the caller.
    unsafe {
        SmallVec::from_slice(match length {
            _ if by_value => return SmallVec::from_slice(&datum.value().to_le_bytes()[..length as usize]),
            -1 => pgrx::varlena_to_byte_slice(detoasted(datum).cast_mut_ptr()),
            -2 => std::ffi::CStr::from_ptr(datum.cast_mut_ptr()).to_bytes(),
            _ => std::slice::from_raw_parts(datum.cast_mut_ptr(), length as usize),
        })
    }
}
