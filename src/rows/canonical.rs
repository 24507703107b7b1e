//! One form for values that are the same, but whose bytes need not be.
//!
//! Rows are compared by their bytes, and for most types detoasting is enough to make those unique. Two kinds of value
//! need more. A row value holds its fields as it got them, compressed or not, and its header can tell where the row was
//! stored. PostGIS leaves part of a `box2d` unset. Either may be nested in arrays, ranges and other rows. Such values
//! are taken apart and built again.
//!
//! For example, `ROW(1, note)` has other bytes when `note` comes compressed from a table than when it was just
//! computed. In the canonical form of both, `note` is uncompressed.

use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::layout::{Cell, Layout};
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
    /// `None` for a type whose values have only one form once they are detoasted.
    pub fn of(declared: Oid) -> Option<Self> {
        if is_builtin(declared) && ![pg_sys::RECORDOID, pg_sys::RECORDARRAYOID].contains(&declared) {
            return None;
        }
        let if_needed_by = |part: Oid, form: Self| Self::of(part).and(Some(form));
        // SAFETY: a type that does not exist is an error, and an entry has the parts that were asked for.
        unsafe {
            let base = pg_sys::getBaseType(declared);
            let wanted = pg_sys::TYPECACHE_RANGE_INFO | pg_sys::TYPECACHE_MULTIRANGE_INFO;
            let cached = pg_sys::lookup_type_cache(base, wanted as i32);
            match (*cached).typtype as u8 {
                _ if base == pg_sys::RECORDOID => Some(Self::Row),
                pg_sys::TYPTYPE_COMPOSITE => Some(Self::Row),
                pg_sys::TYPTYPE_RANGE => if_needed_by((*(*cached).rngelemtype).type_id, Self::Range(cached)),
                pg_sys::TYPTYPE_MULTIRANGE => if_needed_by((*(*cached).rngtype).type_id, Self::Multirange(cached)),
                _ if is_box2d(&*cached) => Some(Self::Box2d),
                _ if (*cached).typelem == pg_sys::InvalidOid => None,
                _ => {
                    let element = pg_sys::get_element_type(base);
                    if_needed_by(element, Self::Array { element })
                }
            }
        }
    }

    /// A canonical copy of the value, which lives as long as the current memory context.
    ///
    /// # Safety
    /// The value is of the type that this is the form of.
    pub unsafe fn apply(self, value: Datum) -> Datum {
        // SAFETY: promised by the caller. All of these types but `box2d` have a variable length.
        unsafe {
            pg_sys::check_stack_depth();
            let unpacked = || pg_sys::pg_detoast_datum(value.cast_mut_ptr());
            match self {
                Self::Row => rebuild_row(unpacked().cast()),
                Self::Array { element } => rebuild_array(unpacked().cast(), element),
                Self::Range(cached) => rebuild_range(unpacked().cast(), cached).into(),
                Self::Multirange(cached) => rebuild_multirange(unpacked().cast(), cached),
                Self::Box2d => rebuild_box2d(value.cast_mut_ptr()),
            }
        }
    }
}

/// The columns whose types need a form, each by its index.
pub fn forms(layout: &Layout) -> Vec<(usize, Form)> {
    layout.types().enumerate().filter_map(|(index, of)| Some((index, Form::of(of)?))).collect()
}

/// The value in its canonical form, which may be the value itself.
///
/// # Safety
/// The value is of this type.
pub unsafe fn value(value: Datum, of: Oid) -> Datum {
    match Form::of(of) {
        // SAFETY: promised by the caller.
        Some(form) => unsafe { form.apply(value) },
        None => value,
    }
}

/// The cells with nothing compressed or stored out of line, and each in its canonical form.
///
/// # Safety
/// The cells are of this layout.
pub unsafe fn cells(layout: &Layout, cells: &[Cell]) -> impl Iterator<Item = Cell> {
    cells.iter().enumerate().map(move |(index, cell)| {
        let datum = (*cell)?;
        let attribute = layout.attribute(index);
        // SAFETY: promised by the caller.
        Some(unsafe {
            match attribute.attlen {
                _ if attribute.attbyval => datum,
                -1 => value(detoasted(datum), attribute.atttypid),
                _ => value(datum, attribute.atttypid),
            }
        })
    })
}

/// The value, neither compressed nor stored out of line. It may keep a short header.
///
/// # Safety
/// The datum is of a type of variable length.
#[inline]
pub unsafe fn detoasted(datum: Datum) -> Datum {
    let value = datum.cast_mut_ptr();
    // SAFETY: promised by the caller.
    unsafe {
        let is_plain = pgrx::varatt_is_4b_u(value) || (pgrx::varatt_is_1b(value) && !pgrx::varatt_is_1b_e(value));
        if is_plain { datum } else { pg_sys::pg_detoast_datum_packed(value).into() }
    }
}

/// PostGIS's types have no fixed OIDs, so the box is known by its length and its input function.
fn is_box2d(cached: &TypeCacheEntry) -> bool {
    if cached.typlen != BOX2D_LENGTH as i16 {
        return false;
    }
    let mut input = pg_sys::InvalidOid;
    // SAFETY: a type that does not exist is an error, and a function's name is null or a C string.
    let name = unsafe {
        pg_sys::getTypeInputInfo(cached.type_id, &mut input, &mut Oid::default());
        text::owned(pg_sys::get_func_name(input))
    };
    name.as_deref() == Some("box2d_in")
}

unsafe fn rebuild_box2d(value: *const u8) -> Datum {
    let start = BOX2D_COORDINATES.start;
    // SAFETY: callers pass a `box2d`, and the copy has the same length.
    unsafe {
        let copy = pg_sys::palloc0(BOX2D_LENGTH).cast::<u8>();
        copy.add(start).copy_from_nonoverlapping(value.add(start), BOX2D_COORDINATES.len());
        copy.into()
    }
}

unsafe fn rebuild_row(header: pg_sys::HeapTupleHeader) -> Datum {
    // SAFETY: callers pass a row value, whose header names its type. The descriptor is released after its last use.
    unsafe {
        let row_type = (*header).t_choice.t_datum;
        let descriptor = pg_sys::lookup_rowtype_tupdesc(row_type.datum_typeid, row_type.datum_typmod);
        let layout = Layout::from_raw(&descriptor);
        let mut fields = layout.deform(header);
        for (index, field) in fields.iter_mut().enumerate() {
            if layout.attribute(index).attisdropped {
                *field = None;
            }
        }
        let tuple = layout.form(cells(layout, &fields));
        if (*descriptor).tdrefcount >= 0 {
            pg_sys::DecrTupleDescRefCount(descriptor);
        }
        (*tuple).t_data.into()
    }
}

unsafe fn rebuild_array(array: *mut pg_sys::ArrayType, element: Oid) -> Datum {
    let element_type = ElementType::new(element);
    // SAFETY: callers pass a detoasted array of this element type, and each element keeps its type.
    unsafe {
        let elements = element_type.elements(array).map(|cell| cell.map(|datum| value(datum, element)));
        element_type.array_shaped_like(array, elements).into()
    }
}

unsafe fn rebuild_range(range: *mut pg_sys::RangeType, cached: *mut TypeCacheEntry) -> *mut pg_sys::RangeType {
    let mut lower = pg_sys::RangeBound::default();
    let mut upper = pg_sys::RangeBound::default();
    let mut is_empty = false;
    // SAFETY: callers pass a detoasted range, and the entry of its type.
    unsafe {
        pg_sys::range_deserialize(cached, range, &mut lower, &mut upper, &mut is_empty);
        if is_empty {
            return range;
        }
        for bound in [&mut lower, &mut upper] {
            if !bound.infinite {
                bound.val = value(bound.val, (*(*cached).rngelemtype).type_id);
            }
        }
        compat::serialize_range(cached, &mut lower, &mut upper)
    }
}

unsafe fn rebuild_multirange(multirange: *mut std::ffi::c_void, cached: *mut TypeCacheEntry) -> Datum {
    let mut ranges = null_mut();
    let mut count = 0;
    // SAFETY: callers pass a detoasted multirange, and the entry of its type. It is split into `count` ranges.
    unsafe {
        let range_type = (*cached).rngtype;
        compat::ranges_of(range_type, multirange, &mut count, &mut ranges);
        for index in 0..count as usize {
            *ranges.add(index) = rebuild_range(*ranges.add(index), range_type);
        }
        compat::multirange_of((*cached).type_id, range_type, count, ranges).into()
    }
}
