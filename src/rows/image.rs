//! Rows as bytes. Two rows have the same image only if they are identical: `json` has no equality, and
//! `1.0` to `1.00` is a change.

use super::canonical::canonical;
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{Cell, Cells, Layout, split};
use pgrx::pg_sys::{self, Datum};
use smallvec::SmallVec;

/// How far a minimal tuple starts into the header of a heap tuple.
const MINIMAL_TUPLE_OFFSET: usize = 8;

impl Layout {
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

/// The bytes of one value, whose type has this length and way of being passed.
///
/// # Safety
/// The datum is of such a type.
pub unsafe fn bytes(datum: Datum, length: i16, by_value: bool) -> SmallVec<[u8; 32]> {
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
