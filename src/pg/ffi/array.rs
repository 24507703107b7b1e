//! Taking arrays apart, and building them.

use super::layout::{self, Cell};
use pgrx::pg_sys::{self, ArrayType, Datum, Oid};
use std::ffi::c_char;
use std::ptr::null_mut;

/// A type, with what an array needs to know to store its values.
#[derive(Clone, Copy)]
pub struct ElementType {
    oid: Oid,
    length: i32,
    by_value: bool,
    alignment: c_char,
}

impl ElementType {
    pub fn new(oid: Oid) -> Self {
        let mut length = 0;
        let mut by_value = false;
        let mut alignment = 0;
        // SAFETY: a type that does not exist is an error.
        unsafe { pg_sys::get_typlenbyvalalign(oid, &mut length, &mut by_value, &mut alignment) };
        Self { oid, length: length.into(), by_value, alignment }
    }

    /// For a composite type. They are all stored alike, so this needs no look at the catalog.
    pub fn composite(oid: Oid) -> Self {
        Self { oid, length: -1, by_value: false, alignment: pg_sys::TYPALIGN_DOUBLE as c_char }
    }

    /// # Safety
    /// The array is detoasted and has elements of this type. It and the current memory context outlive the iterator.
    pub unsafe fn elements(self, array: *mut ArrayType) -> impl Iterator<Item = Cell> {
        let Self { oid, length, by_value, alignment } = self;
        let mut values = null_mut();
        let mut nulls = null_mut();
        let mut count = 0;
        // SAFETY: promised by the caller. Both results have `count` elements.
        unsafe {
            pg_sys::deconstruct_array(array, oid, length, by_value, alignment, &mut values, &mut nulls, &mut count);
            (0..count as usize).map(move |index| if *nulls.add(index) { None } else { Some(*values.add(index)) })
        }
    }

    /// An array of one dimension, which lives as long as the current memory context.
    ///
    /// # Safety
    /// The elements are of this type.
    pub unsafe fn array(self, elements: &mut [Datum]) -> *mut ArrayType {
        let Self { oid, length, by_value, alignment } = self;
        let count = elements.len() as i32;
        // SAFETY: promised by the caller.
        unsafe { pg_sys::construct_array(elements.as_mut_ptr(), count, oid, length, by_value, alignment) }
    }

    /// An array with the dimensions and the lower bounds of `model`.
    ///
    /// # Safety
    /// The model is a detoasted array. The elements are of this type, and are as many as the model's.
    pub unsafe fn array_shaped_like(
        self,
        model: *mut ArrayType,
        elements: impl Iterator<Item = Cell>,
    ) -> *mut ArrayType {
        let Self { oid, length, by_value, alignment } = self;
        let (mut values, mut nulls) = layout::split(elements);
        // SAFETY: promised by the caller. The header is followed by the length of each dimension, and then by the lower
        // bound of each.
        unsafe {
            let rank = (*model).ndim;
            let lengths = model.add(1).cast::<i32>();
            let bounds = lengths.add(rank as usize);
            let values = values.as_mut_ptr();
            pg_sys::construct_md_array(
                values,
                nulls.as_mut_ptr(),
                rank,
                lengths,
                bounds,
                oid,
                length,
                by_value,
                alignment,
            )
        }
    }
}
