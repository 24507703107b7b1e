//! Turns a key's values into bytes that are the same for equal values, and differ for all others.
//!
//! Users store row ids, so these bytes must not change: not between releases, not when a column widens, and not in a
//! restore. A value's stored bytes will not do for every type. For example, `1.0` and `1.00` are one key, and both
//! become the text `1`. A type's own hash function will not do either: that of `bigint` folds it to 32 bits, and that
//! of `numeric` ignores the sign.

use crate::pg::backend::time;
use crate::pg::ffi::array::ElementType;
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{Cell, Layout, OwnedLayout};
use crate::pg::relation::{self, types};
use crate::rows::image;
use pgrx::pg_sys::{self, Datum, Oid, TypeCacheEntry};
use std::ffi::CStr;

/// How the values of a type become bytes. Entries of the type cache are never freed.
pub enum Encoding {
    /// The bytes as they are stored.
    Stored { length: i16, by_value: bool },
    /// The bytes of a `bigint`, so that widening the column keeps them.
    Integer,
    /// `1.0` is `1.00`.
    Number,
    /// An enum's label. An enum is stored as an OID, which a restore changes.
    Label { output: Oid },
    /// Two hashes, for text that is compared loosely, as `citext` is.
    Hash { function: *mut pg_sys::FmgrInfo, collation: Oid },
    /// `-0` is `0`, and there is one NaN.
    Float4,
    /// The same rules as for `Float4`.
    Float8,
    /// `1 day` is `24 hours`.
    Interval,
    /// The document's text, with its numbers compared as numbers.
    Jsonb,
    /// With the encoding of the elements.
    Array(Box<Encoding>),
    /// With the index and the encoding of each attribute that has not been dropped.
    Composite(OwnedLayout, Vec<(usize, Encoding)>),
    /// With the encoding of the bounds.
    Range(*mut TypeCacheEntry, Box<Encoding>),
    /// With the type and the encoding of the ranges.
    Multirange(*mut TypeCacheEntry, Box<Encoding>),
}

impl Encoding {
    /// An encoding that is the same only for identical values.
    pub fn of_identical(declared: Oid) -> Self {
        let base = types::base_type(declared);
        // SAFETY: the type exists, and the entry is read at once.
        unsafe {
            let cached = &*pg_sys::lookup_type_cache(base, 0);
            if cached.typtype as u8 == pg_sys::TYPTYPE_ENUM {
                let mut output = pg_sys::InvalidOid;
                pg_sys::getTypeOutputInfo(base, &mut output, &mut false);
                return Self::Label { output };
            }
            match base {
                pg_sys::INT2OID | pg_sys::INT4OID => Self::Integer,
                _ => Self::Stored { length: cached.typlen, by_value: cached.typbyval },
            }
        }
    }

    /// An encoding that is the same for equal values, of a type with its modifier and collation.
    pub fn of_equal(of: (Oid, i32, Oid)) -> Self {
        let (declared, _, collation) = of;
        match types::base_type(declared) {
            pg_sys::NUMERICOID => Self::Number,
            pg_sys::FLOAT4OID => Self::Float4,
            pg_sys::FLOAT8OID => Self::Float8,
            pg_sys::INTERVALOID => Self::Interval,
            pg_sys::JSONBOID => Self::Jsonb,
            base => {
                if let Some(hash) = Self::of_loose_text(base, of) {
                    return hash;
                }
                match Self::of_container(base, collation) {
                    Some(container) if !container.has_exact_parts() => container,
                    _ => Self::of_identical(base),
                }
            }
        }
    }

    /// `None` unless the type is text whose equal values can differ, and has a hash function.
    fn of_loose_text(base: Oid, of: (Oid, i32, Oid)) -> Option<Self> {
        let (_, _, collation) = of;
        // SAFETY: the type exists, and its entry is never freed.
        unsafe {
            let cached = pg_sys::lookup_type_cache(base, pg_sys::TYPECACHE_HASH_EXTENDED_PROC_FINFO as i32);
            let is_text = (*cached).typelem == pg_sys::InvalidOid && collation != pg_sys::InvalidOid;
            let is_hashable = (*cached).hash_extended_proc != pg_sys::InvalidOid;
            if !is_text || !is_hashable || types::describe_type(of).equal_is_identical {
                return None;
            }
            Some(Self::Hash { function: &raw mut (*cached).hash_extended_proc_finfo, collation })
        }
    }

    /// `None` for a type that has no parts.
    fn of_container(of: Oid, collation: Oid) -> Option<Self> {
        let part = |of, collation| Box::new(Self::of_equal((of, -1, collation)));
        let wanted = pg_sys::TYPECACHE_RANGE_INFO | pg_sys::TYPECACHE_MULTIRANGE_INFO;
        // SAFETY: a type that does not exist is an error, and each kind of type has its part of the cache's entry.
        unsafe {
            let element = pg_sys::get_element_type(of);
            if element != pg_sys::InvalidOid {
                return Some(Self::Array(part(element, collation)));
            }
            let cached = pg_sys::lookup_type_cache(of, wanted as i32);
            match (*cached).typtype as u8 {
                pg_sys::TYPTYPE_RANGE => {
                    Some(Self::Range(cached, part((*(*cached).rngelemtype).type_id, (*cached).rng_collation)))
                }
                pg_sys::TYPTYPE_MULTIRANGE => {
                    let range = (*cached).rngtype;
                    Some(Self::Multirange(range, part((*range).type_id, collation)))
                }
                pg_sys::TYPTYPE_COMPOSITE => {
                    let descriptor = pg_sys::lookup_rowtype_tupdesc_copy(of, -1);
                    let fields = relation::columns_of(descriptor);
                    let fields = fields.iter().map(|field| (field.index(), Self::of_equal(field.of))).collect();
                    Some(Self::Composite(Layout::from_raw(&descriptor).copy(), fields))
                }
                _ => None,
            }
        }
    }

    /// Whether a container's stored bytes will do. Those of a composite value never do: they hold the OID of its type,
    /// which a restore changes.
    fn has_exact_parts(&self) -> bool {
        match self {
            Self::Array(part) | Self::Range(_, part) | Self::Multirange(_, part) => {
                matches!(**part, Self::Stored { .. } | Self::Integer)
            }
            _ => false,
        }
    }

    /// The value's bytes after their length, so that several can follow each other. NULL has the length `u32::MAX`.
    ///
    /// # Safety
    /// The cell is of the type that this is the encoding of.
    pub unsafe fn delimited(&self, cell: Cell) -> Vec<u8> {
        let Some(value) = cell else { return u32::MAX.to_le_bytes().to_vec() };
        // SAFETY: promised by the caller.
        let bytes = unsafe { self.bytes(value) };
        [&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat()
    }

    unsafe fn bytes(&self, value: Datum) -> Vec<u8> {
        // SAFETY: callers pass a value of the type that this is the encoding of.
        unsafe {
            let text = |text| CStr::from_ptr(text).to_bytes().to_vec();
            let detoasted = || pg_sys::pg_detoast_datum(value.cast_mut_ptr());
            match *self {
                Self::Stored { length, by_value } => image::bytes(value, length, by_value).into_vec(),
                Self::Integer => i64::from(value.value() as i32).to_le_bytes().to_vec(),
                Self::Number => text(pg_sys::numeric_normalize(detoasted().cast())),
                Self::Label { output } => text(pg_sys::OidOutputFunctionCall(output, value)),
                Self::Hash { function, collation } => {
                    let hash = |seed: i64| pg_sys::FunctionCall2Coll(function, collation, value, seed.into()).value();
                    [hash(0).to_le_bytes(), hash(1).to_le_bytes()].concat()
                }
                // Adding zero turns `-0` into `0`.
                Self::Float4 => {
                    let number = f32::from_bits(value.value() as u32);
                    let number = if number.is_nan() { f32::NAN } else { number + 0.0 };
                    number.to_le_bytes().to_vec()
                }
                Self::Float8 => {
                    let number = f64::from_bits(value.value() as u64);
                    let number = if number.is_nan() { f64::NAN } else { number + 0.0 };
                    number.to_le_bytes().to_vec()
                }
                Self::Interval => time::microseconds(value).to_le_bytes().to_vec(),
                Self::Jsonb => {
                    let document = &raw mut (*detoasted().cast::<pg_sys::Jsonb>()).root;
                    without_trailing_zeros(&text(pg_sys::JsonbToCString(std::ptr::null_mut(), document, 0)))
                }
                Self::Array(ref element) => array_bytes(detoasted().cast(), element),
                Self::Composite(ref layout, ref fields) => {
                    let cells = layout.deform(detoasted().cast());
                    fields.iter().flat_map(|(index, encoding)| encoding.delimited(cells[*index])).collect()
                }
                Self::Range(cached, ref bound) => range_bytes(cached, detoasted().cast(), bound),
                Self::Multirange(cached, ref range) => multirange_bytes(cached, detoasted().cast(), range),
            }
        }
    }
}

/// The number of dimensions, the length and the lower bound of each, and then the elements.
unsafe fn array_bytes(array: *mut pg_sys::ArrayType, encoding: &Encoding) -> Vec<u8> {
    // SAFETY: callers pass a detoasted array whose elements have this encoding. The lengths and the bounds follow its
    // header.
    unsafe {
        let dimensions = (*array).ndim as usize;
        let mut bytes = vec![dimensions as u8];
        bytes.extend(std::slice::from_raw_parts(array.add(1).cast::<u8>(), 2 * dimensions * size_of::<i32>()));
        for element in ElementType::new((*array).elemtype).elements(array) {
            bytes.extend(encoding.delimited(element));
        }
        bytes
    }
}

/// For each bound, whether it is inclusive, and its value or NULL for infinity. An empty range has no bytes.
unsafe fn range_bytes(cached: *mut TypeCacheEntry, range: *mut pg_sys::RangeType, encoding: &Encoding) -> Vec<u8> {
    let mut lower = pg_sys::RangeBound::default();
    let mut upper = pg_sys::RangeBound::default();
    let mut is_empty = false;
    let mut bytes = Vec::new();
    // SAFETY: callers pass a detoasted range of the cached type, whose bounds have this encoding.
    unsafe {
        pg_sys::range_deserialize(cached, range, &mut lower, &mut upper, &mut is_empty);
        if is_empty {
            return bytes;
        }
        for bound in [lower, upper] {
            bytes.push(bound.inclusive.into());
            bytes.extend(encoding.delimited(if bound.infinite { None } else { Some(bound.val) }));
        }
    }
    bytes
}

unsafe fn multirange_bytes(
    range_type: *mut TypeCacheEntry,
    multirange: *const std::ffi::c_void,
    encoding: &Encoding,
) -> Vec<u8> {
    let mut count = 0;
    let mut ranges = std::ptr::null_mut();
    // SAFETY: callers pass a detoasted multirange, whose ranges have this type and encoding. It is split into `count`.
    unsafe {
        compat::split_multirange(range_type, multirange, &mut count, &mut ranges);
        (0..count as usize).flat_map(|index| encoding.delimited(Some((*ranges.add(index)).into()))).collect()
    }
}

/// The text of a `jsonb` value, with `1.50` as `1.5` and `1.0` as `1`. PostgreSQL prints no exponent.
fn without_trailing_zeros(json: &[u8]) -> Vec<u8> {
    let mut trimmed = Vec::new();
    let mut in_string = false;
    let mut is_escaped = false;
    let mut in_fraction = false;
    // The added space ends a number that stands alone.
    for &byte in json.iter().chain(b" ") {
        if in_fraction && !byte.is_ascii_digit() {
            while trimmed.pop_if(|last| *last == b'0').is_some() {}
            trimmed.pop_if(|last| *last == b'.');
            in_fraction = false;
        }
        in_fraction |= byte == b'.' && !in_string;
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        trimmed.push(byte);
    }
    trimmed
}
