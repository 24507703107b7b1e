//! Makes the image of some columns of a tuple, with a weight of +1, by copying their bytes.
//!
//! A refresh does that for each logged row. To have PostgreSQL take the row apart and form another costs four times as
//! much, which is most of a simple refresh. The image is the one that PostgreSQL would form: a header, a bitmap if a
//! value is NULL, and then the values, each aligned for its type unless it has a short header.

use super::canonical::Form;
use crate::pg::ffi::layout::Layout;
use pgrx::pg_sys::{self, HeapTupleHeaderData, MinimalTupleData};
use std::mem::offset_of;
use std::ops::Range;

/// Where the bitmap of a heap tuple starts, and how much less a minimal tuple has before it.
const BITMAP_OFFSET: usize = offset_of!(HeapTupleHeaderData, t_bits);
const OMITTED_BYTES: usize = BITMAP_OFFSET - offset_of!(MinimalTupleData, t_bits);

const WEIGHT: Storage = Storage { length: Some(size_of::<i32>()), alignment: align_of::<i32>() };

/// How the values of a type lie in a tuple.
#[derive(Clone, Copy)]
struct Storage {
    /// `None` if each value has a header that gives its length.
    length: Option<usize>,
    alignment: usize,
}

impl Storage {
    fn of(attribute: &pg_sys::FormData_pg_attribute) -> Self {
        let alignment = match attribute.attalign as u8 {
            pg_sys::TYPALIGN_CHAR => 1,
            pg_sys::TYPALIGN_SHORT => pg_sys::ALIGNOF_SHORT,
            pg_sys::TYPALIGN_INT => pg_sys::ALIGNOF_INT,
            _ => pg_sys::ALIGNOF_DOUBLE,
        };
        Self { length: usize::try_from(attribute.attlen).ok(), alignment: alignment as usize }
    }

    fn aligned(self, offset: usize) -> usize {
        (offset + self.alignment - 1) & !(self.alignment - 1)
    }
}

pub struct Excerpt {
    /// The tuple's attributes, up to the last that is picked.
    attributes: Vec<Storage>,
    picked: Vec<usize>,
    /// Where the present tuple has each of those attributes. That is nowhere for NULL.
    places: Vec<Range<usize>>,
    image: Vec<u8>,
}

impl Excerpt {
    /// For the attributes at these indexes of a table's or a type's layout. `None` if one needs a canonical form.
    pub fn new(layout: &Layout, picked: Vec<usize>) -> Option<Self> {
        if picked.iter().any(|&index| Form::of(layout.attribute(index).atttypid).is_some()) {
            return None;
        }
        let width = picked.iter().max().map_or(0, |last| last + 1);
        let attributes = (0..width).map(|index| Storage::of(layout.attribute(index))).collect();
        Some(Self { attributes, picked, places: vec![0..0; width], image: Vec::new() })
    }

    /// `None` if a picked value is compressed or stored out of line.
    ///
    /// # Safety
    /// The bytes are an aligned tuple of the layout, or of its first columns.
    pub unsafe fn of(&mut self, tuple: &[u8]) -> Option<&mut [u8]> {
        // SAFETY: promised by the caller.
        unsafe { self.find_values(tuple) };
        let data_offset = self.start_image();
        let mut has_variable_width = false;
        for &index in &self.picked {
            let value = &tuple[self.places[index].clone()];
            if value.is_empty() {
                continue;
            }
            let mut storage = self.attributes[index];
            if storage.length.is_none() {
                has_variable_width = true;
                let header = value.as_ptr().cast();
                // SAFETY: the value starts with its header.
                unsafe {
                    if pgrx::varatt_is_1b(header) && !pgrx::varatt_is_1b_e(header) {
                        storage.alignment = 1;
                    } else if !pgrx::varatt_is_4b_u(header) {
                        return None;
                    }
                }
            }
            append(&mut self.image, storage, value);
        }
        append(&mut self.image, WEIGHT, &1i32.to_ne_bytes());
        self.write_header(data_offset, has_variable_width);
        Some(&mut self.image)
    }

    /// # Safety
    /// As for [`Self::of`].
    unsafe fn find_values(&mut self, tuple: &[u8]) {
        // SAFETY: a tuple starts with its header.
        let header = unsafe { &*tuple.as_ptr().cast::<HeapTupleHeaderData>() };
        let width = (u32::from(header.t_infomask2) & pg_sys::HEAP_NATTS_MASK) as usize;
        let has_nulls = u32::from(header.t_infomask) & pg_sys::HEAP_HASNULL != 0;
        let mut offset = usize::from(header.t_hoff);
        for (index, (storage, place)) in self.attributes.iter().zip(&mut self.places).enumerate() {
            if index >= width || (has_nulls && tuple[BITMAP_OFFSET + index / 8] & 1 << (index % 8) == 0) {
                *place = 0..0;
                continue;
            }
            // Padding is zero, and a short header never is.
            if storage.length.is_some() || tuple[offset] == 0 {
                offset = storage.aligned(offset);
            }
            // SAFETY: a value without a fixed length starts with its header.
            let length =
                storage.length.unwrap_or_else(|| unsafe { pgrx::varsize_any(tuple[offset..].as_ptr().cast()) });
            *place = offset..offset + length;
            offset += length;
        }
    }

    fn has_nulls(&self) -> bool {
        self.picked.iter().any(|&index| self.places[index].is_empty())
    }

    /// Makes room for the header, and writes the bitmap. Gives the offset of the first value in a heap tuple.
    fn start_image(&mut self) -> usize {
        let bitmap_bytes = if self.has_nulls() { (self.picked.len() + 1).div_ceil(8) } else { 0 };
        let data_offset = (BITMAP_OFFSET + bitmap_bytes).next_multiple_of(pg_sys::MAXIMUM_ALIGNOF as usize);
        self.image.clear();
        self.image.resize(data_offset - OMITTED_BYTES, 0);
        if bitmap_bytes > 0 {
            let has_value = self.picked.iter().map(|&index| !self.places[index].is_empty());
            for (position, has_value) in has_value.chain([true]).enumerate() {
                self.image[BITMAP_OFFSET - OMITTED_BYTES + position / 8] |= u8::from(has_value) << (position % 8);
            }
        }
        data_offset
    }

    fn write_header(&mut self, data_offset: usize, has_variable_width: bool) {
        let length = self.image.len() as u32;
        let width = self.picked.len() as u16 + 1;
        let null_flag = if self.has_nulls() { pg_sys::HEAP_HASNULL } else { 0 };
        let width_flag = if has_variable_width { pg_sys::HEAP_HASVARWIDTH } else { 0 };
        let flags = (null_flag | width_flag) as u16;
        let mut write = |offset: usize, bytes: &[u8]| self.image[offset..][..bytes.len()].copy_from_slice(bytes);
        write(offset_of!(MinimalTupleData, t_len), &length.to_ne_bytes());
        write(offset_of!(MinimalTupleData, t_infomask2), &width.to_ne_bytes());
        write(offset_of!(MinimalTupleData, t_infomask), &flags.to_ne_bytes());
        write(offset_of!(MinimalTupleData, t_hoff), &[data_offset as u8]);
    }
}

#[inline]
fn append(image: &mut Vec<u8>, storage: Storage, value: &[u8]) {
    while image.len() != storage.aligned(image.len()) {
        image.push(0);
    }
    image.extend_from_slice(value);
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::Excerpt;
    use crate::pg::ffi::layout::{self, OwnedLayout};
    use crate::rows::{image, workspace};
    use crate::sql::sql;
    use pgrx::prelude::*;

    #[pg_test]
    fn an_excerpt_is_the_image_that_postgresql_forms() {
        let query = sql!(
            "SELECT nullif(n % 2, 0) = 1, repeat('x', nullif(n % 5, 1) * 60), nullif(n % 3, 0)::bigint, 'a'::\"char\",
                 (n / 7.0), nullif(n % 7, 0)::smallint, 'name'::name, ARRAY[n::float8], md5(n::text)::uuid,
                 nullif(n % 11, 0) * interval '1 day'
             FROM generate_series(1, 400) n"
        );
        let mut compared = 0;
        workspace::with(None, |workspace| {
            let rows = workspace.query(&query).unwrap();
            let columns = rows.all_columns();
            for picked in [vec![], vec![9], vec![3, 1, 3, 4], vec![6, 7, 5], (0..10).rev().collect()] {
                let mut attributes: Vec<_> = picked.iter().map(|&index| ("picked", columns[index].of)).collect();
                attributes.push(("w", (pg_sys::INT4OID, -1, pg_sys::InvalidOid)));
                let image_layout = OwnedLayout::new(&attributes);
                let mut excerpt = Excerpt::new(rows.layout(), picked.clone()).unwrap();
                // SAFETY: the tuple is formed of the set's cells, and the image of the picked ones and a weight.
                let compare = |cells: &[_]| unsafe {
                    let tuple = *rows.layout().form(cells.iter().copied());
                    let bytes = std::slice::from_raw_parts(tuple.t_data.cast(), tuple.t_len as usize);
                    let mut weighted = layout::pick(cells, &picked);
                    weighted.push(Some(1.into()));
                    assert_eq!(excerpt.of(bytes).as_deref(), Some(image::of_row(&image_layout, &weighted)));
                    compared += 1;
                    Ok(())
                };
                rows.for_each(compare).unwrap();
            }
        });
        assert_eq!(compared, 2000);
    }
}
