//! One form for values that are the same, but whose bytes need not be.
//!
//! A row value holds its fields as it got them, compressed or not, and its header can tell where the row was stored.
//! PostGIS leaves part of a `box2d` unset. Either may be nested in arrays, ranges and other rows.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::pg::ffi::layout::{self, Layout};
use crate::pg::ffi::{compat, text};
use crate::pg::relation::types::is_builtin;
use pgrx::pg_sys::{self, Datum, Oid, TypeCacheEntry};
use std::ops::Range;
use std::ptr::null_mut;

const BOX2D_LENGTH: usize = 65;

/// Where the four coordinates are, which are all that SQL can see of the box.
const BOX2D_COORDINATES: Range<usize> = 8..40;

/// How the values of a type get their canonical form. Entries of the type cache are never freed.
#[derive(Clone, Copy)]
pub enum Form {
    Row,
    Array { element: Oid },
    Range(*mut TypeCacheEntry),
    Multirange(*mut TypeCacheEntry),
    Box2d,
}

impl Form {
    /// `None` for a type whose values have but one form once they are detoasted.
    pub fn of(declared: Oid) -> Option<Self> {
        if is_builtin(declared) && ![pg_sys::RECORDOID, pg_sys::RECORDARRAYOID].contains(&declared) {
            return None;
        }
        // SAFETY: a type that does not exist is an error, and an entry has the parts that were asked for.
        unsafe {
            let base = pg_sys::getBaseType(declared);
            let wanted = pg_sys::TYPECACHE_RANGE_INFO | pg_sys::TYPECACHE_MULTIRANGE_INFO;
            let cached = pg_sys::lookup_type_cache(base, wanted as i32);
            match (*cached).typtype as u8 {
                _ if base == pg_sys::RECORDOID => Some(Self::Row),
                pg_sys::TYPTYPE_COMPOSITE => Some(Self::Row),
                pg_sys::TYPTYPE_RANGE => Self::of((*(*cached).rngelemtype).type_id).and(Some(Self::Range(cached))),
                pg_sys::TYPTYPE_MULTIRANGE => {
                    Self::of((*(*cached).rngtype).type_id).and(Some(Self::Multirange(cached)))
                }
                _ if is_box2d(&*cached) => Some(Self::Box2d),
                _ if (*cached).typelem == pg_sys::InvalidOid => None,
                _ => {
                    let element = pg_sys::get_element_type(base);
                    Self::of(element).and(Some(Self::Array { element }))
                }
            }
        }
    }

    /// A copy that lives as long as the current memory context.
    ///
    /// # Safety
    /// The value is of the type that this is the form of.
    pub unsafe fn apply(self, value: Datum) -> Datum {
        pg_sys::check_stack_depth();
        let unpacked = || pg_sys::pg_detoast_datum(value.cast_mut_ptr());
        match self {
            Self::Row => row(unpacked().cast()),
            Self::Array { element } => array(unpacked().cast(), element),
            Self::Range(cached) => range(unpacked().cast(), cached).into(),
            Self::Multirange(cached) => multirange(unpacked().cast(), cached),
            Self::Box2d => box2d(value.cast_mut_ptr()),
        }
    }
}

/// The value in its canonical form, which may be the value itself.
///
/// # Safety
/// The value is of this type.
pub unsafe fn canonical(value: Datum, of: Oid) -> Datum {
    Form::of(of).map_or(value, |form| form.apply(value))
}

unsafe fn is_box2d(cached: &TypeCacheEntry) -> bool {
    if cached.typlen != BOX2D_LENGTH as i16 {
        return false;
    }
    let (mut input, mut parameter) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
    pg_sys::getTypeInputInfo(cached.type_id, &mut input, &mut parameter);
    text::owned(pg_sys::get_func_name(input)).as_deref() == Some("box2d_in")
}

unsafe fn box2d(value: *const u8) -> Datum {
    let copy = pg_sys::palloc0(BOX2D_LENGTH).cast::<u8>();
    let start = BOX2D_COORDINATES.start;
    copy.add(start).copy_from_nonoverlapping(value.add(start), BOX2D_COORDINATES.len());
    copy.into()
}

unsafe fn row(header: pg_sys::HeapTupleHeader) -> Datum {
    let own = (*header).t_choice.t_datum;
    let layout = Layout(pg_sys::lookup_rowtype_tupdesc(own.datum_typeid, own.datum_typmod));
    let mut fields = layout.deform(header);
    for (index, field) in fields.iter_mut().enumerate() {
        if layout.attribute(index).attisdropped {
            *field = None;
        }
    }
    let (mut values, mut nulls) = layout::split(layout.plain(&fields));
    let tuple = pg_sys::heap_form_tuple(layout.0, values.as_mut_ptr(), nulls.as_mut_ptr());
    if (*layout.0).tdrefcount >= 0 {
        pg_sys::DecrTupleDescRefCount(layout.0);
    }
    (*tuple).t_data.into()
}

unsafe fn array(array: *mut pg_sys::ArrayType, element: Oid) -> Datum {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut alignment);
    let (mut values, mut nulls, mut count) = (null_mut(), null_mut(), 0);
    pg_sys::deconstruct_array(array, element, length.into(), by_value, alignment, &mut values, &mut nulls, &mut count);
    for index in 0..count as usize {
        if !*nulls.add(index) {
            *values.add(index) = canonical(*values.add(index), element);
        }
    }
    // The length of each dimension follows the header, and then the lower bound of each.
    let (rank, lengths) = ((*array).ndim, array.add(1).cast::<i32>());
    let bounds = lengths.add(rank as usize);
    pg_sys::construct_md_array(values, nulls, rank, lengths, bounds, element, length.into(), by_value, alignment).into()
}

unsafe fn range(range: *mut pg_sys::RangeType, cached: *mut TypeCacheEntry) -> *mut pg_sys::RangeType {
    let (mut lower, mut upper, mut is_empty) = (pg_sys::RangeBound::default(), pg_sys::RangeBound::default(), false);
    pg_sys::range_deserialize(cached, range, &mut lower, &mut upper, &mut is_empty);
    if is_empty {
        return range;
    }
    for bound in [&mut lower, &mut upper] {
        if !bound.infinite {
            bound.val = canonical(bound.val, (*(*cached).rngelemtype).type_id);
        }
    }
    compat::serialize_range(cached, &mut lower, &mut upper)
}

unsafe fn multirange(multirange: *mut std::ffi::c_void, cached: *mut TypeCacheEntry) -> Datum {
    let range_type = (*cached).rngtype;
    let (mut ranges, mut count) = (null_mut(), 0);
    compat::ranges_of(range_type, multirange, &mut count, &mut ranges);
    for index in 0..count as usize {
        *ranges.add(index) = range(*ranges.add(index), range_type);
    }
    compat::multirange_of((*cached).type_id, range_type, count, ranges).into()
}
