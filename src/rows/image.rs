//! Rows as bytes.
//!
//! A refresh must tell whether two rows are identical, and SQL's `=` cannot do that: `json` has no equality, and `1.0`
//! equals `1.00` although a user sees the change. So rows are compared by their *images*. An image is a minimal tuple
//! in which nothing is compressed or stored out of line, and each value has its canonical form. The bytes of such a
//! tuple follow from its values alone.

use super::canonical::{self, Form};
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{self, Cell, Cells, Layout, OwnedLayout, SplitRow};
use pgrx::pg_sys::{self, Datum};
use smallvec::SmallVec;

/// How far a minimal tuple starts into the header of a heap tuple.
const MINIMAL_TUPLE_OFFSET: usize = 8;

/// The lengths that PostgreSQL gives to a type of variable length, and to a C string.
const VARLENA: i16 = -1;
const C_STRING: i16 = -2;

/// The bytes of one value. Most are short enough to stay off the heap.
pub type ValueBytes = SmallVec<[u8; 32]>;

/// The image of a row.
///
/// # Safety
/// The cells are of this layout, and the current memory context outlives `'a`.
pub unsafe fn of_row<'a>(layout: &Layout, cells: &[Cell]) -> &'a [u8] {
    // SAFETY: promised by the caller. A minimal tuple has `t_len` bytes.
    unsafe {
        let (mut values, mut nulls) = layout::split(canonical::cells(layout, cells));
        let tuple = compat::form_minimal_tuple(layout.as_ptr(), values.as_mut_ptr(), nulls.as_mut_ptr());
        std::slice::from_raw_parts(tuple.cast(), (*tuple).t_len as usize)
    }
}

/// Makes the images of many rows. It looks at the types only once, which [`of_row`] does for each row.
pub struct ImageMaker {
    layout: OwnedLayout,
    /// The indexes of the columns of variable length.
    packed: Vec<usize>,
    forms: Vec<(usize, Form)>,
    row: SplitRow,
}

impl ImageMaker {
    pub fn new(layout: OwnedLayout) -> Self {
        Self {
            packed: (0..layout.width()).filter(|&index| layout.has_variable_length(index)).collect(),
            forms: canonical::forms(&layout),
            row: SplitRow::new(layout.width()),
            layout,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// # Safety
    /// The cells are of the layout, and the current memory context outlives `'a`.
    pub unsafe fn make<'a>(&mut self, cells: impl Iterator<Item = Cell>) -> &'a [u8] {
        let row = &mut self.row;
        cells.enumerate().for_each(|(index, cell)| row.set(index, cell));
        // SAFETY: promised by the caller. A minimal tuple has `t_len` bytes.
        unsafe {
            for &index in &self.packed {
                row.set(index, row.get(index).map(|value| canonical::detoasted(value)));
            }
            for &(index, form) in &self.forms {
                row.set(index, row.get(index).map(|value| form.apply(value)));
            }
            let (values, nulls) = row.as_pointers();
            let tuple = compat::form_minimal_tuple(self.layout.as_ptr(), values, nulls);
            std::slice::from_raw_parts(tuple.cast(), (*tuple).t_len as usize)
        }
    }
}

/// The image as a heap tuple whose header lacks its start. It is good only for being copied into a minimal tuple.
pub fn as_tuple_to_copy(image: &[u8]) -> pg_sys::HeapTupleData {
    let header = image.as_ptr().wrapping_sub(MINIMAL_TUPLE_OFFSET);
    let length = MINIMAL_TUPLE_OFFSET + image.len();
    pg_sys::HeapTupleData { t_len: length as u32, t_data: header.cast_mut().cast(), ..Default::default() }
}

/// The row that has this image. Its cells live as long as the current memory context.
///
/// # Safety
/// The image is of this layout.
pub unsafe fn to_cells(layout: &Layout, image: &[u8]) -> Cells {
    // SAFETY: the copy is aligned, and has room for the part of the header that an image lacks.
    unsafe {
        let header = pg_sys::palloc(MINIMAL_TUPLE_OFFSET + image.len()).cast::<u8>();
        header.add(MINIMAL_TUPLE_OFFSET).copy_from_nonoverlapping(image.as_ptr(), image.len());
        layout.deform(header.cast())
    }
}

/// The row that has this image, with an `integer` as one more column. `None` if the row has a NULL, because a further
/// column could lengthen its header. The tuple lives as long as the current memory context.
///
/// # Safety
/// The bytes are an image.
pub unsafe fn with_integer(image: &[u8], integer: i32) -> Option<pg_sys::HeapTupleData> {
    let offset = (MINIMAL_TUPLE_OFFSET + image.len()).next_multiple_of(align_of::<i32>());
    let length = offset + size_of::<i32>();
    // SAFETY: the copy is aligned, and has room for a whole header, the image's values and the integer.
    unsafe {
        let bytes = pg_sys::palloc0(length).cast::<u8>();
        bytes.add(MINIMAL_TUPLE_OFFSET).copy_from_nonoverlapping(image.as_ptr(), image.len());
        let header = bytes.cast::<pg_sys::HeapTupleHeaderData>();
        if u32::from((*header).t_infomask) & pg_sys::HEAP_HASNULL != 0 {
            return None;
        }
        // The low bits of this field are the number of columns.
        (*header).t_infomask2 += 1;
        bytes.add(offset).cast::<i32>().write(integer);
        Some(pg_sys::HeapTupleData { t_len: length as u32, t_data: header, ..Default::default() })
    }
}

/// A copy of an image that is aligned as a tuple, so that its cells can point into the copy itself.
#[derive(PartialEq)]
pub struct AlignedImage(Vec<u64>);

impl AlignedImage {
    pub fn new(image: &[u8]) -> Self {
        let mut words = vec![0u64; (MINIMAL_TUPLE_OFFSET + image.len()).div_ceil(size_of::<u64>())];
        // SAFETY: the words have room for the offset and the image.
        unsafe {
            let start = words.as_mut_ptr().cast::<u8>().add(MINIMAL_TUPLE_OFFSET);
            start.copy_from_nonoverlapping(image.as_ptr(), image.len());
        }
        Self(words)
    }

    /// The cells live as long as this value.
    ///
    /// # Safety
    /// The image is of this layout.
    pub unsafe fn cells(&self, layout: &Layout) -> Cells {
        // SAFETY: promised by the caller. The tuple is only read.
        unsafe { layout.deform(self.0.as_ptr().cast_mut().cast()) }
    }
}

/// The bytes of one value, whose type has this length and way of being passed.
///
/// # Safety
/// The datum is of such a type.
pub unsafe fn bytes(datum: Datum, length: i16, by_value: bool) -> ValueBytes {
    if by_value {
        return SmallVec::from_slice(&datum.value().to_le_bytes()[..length as usize]);
    }
    // SAFETY: promised by the caller.
    SmallVec::from_slice(unsafe {
        match length {
            VARLENA => pgrx::varlena_to_byte_slice(canonical::detoasted(datum).cast_mut_ptr()),
            C_STRING => std::ffi::CStr::from_ptr(datum.cast_mut_ptr()).to_bytes(),
            _ => std::slice::from_raw_parts(datum.cast_mut_ptr(), length as usize),
        }
    })
}
