//! A digest that stands for a row's key.
//!
//! A type's own hash function will not do for every column: that of `bigint` folds it to 32 bits, and that
//! of `numeric` ignores the sign.

use crate::pg::ffi::compat;
use crate::pg::ffi::layout::{Cell, Layout, OwnedLayout};
use crate::pg::relation::{self, Column, types};
use crate::rows::image;
use crate::rows::values::Values;
use md5::{Digest, Md5};
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::CStr;

const MICROSECONDS_A_DAY: i128 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowId(pub [u8; 16]);

impl RowId {
    /// Stands for the key within one transaction.
    pub fn within(self, version: i64) -> Self {
        Self(Md5::new().chain_update(self.0).chain_update(version.to_le_bytes()).finalize().into())
    }
}

impl std::fmt::Display for RowId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// How a column's values become bytes that are the same for equal ones.
enum Form {
    Stored {
        length: i16,
        by_value: bool,
    },
    /// As a `bigint`, so that widening the column keeps it.
    Integer,
    /// `1.0` is `1.00`.
    Number,
    /// An enum is stored as an OID, which a restore changes.
    Label {
        output: Oid,
    },
    /// Text that is compared loosely, as `citext` is.
    Hash {
        function: *mut pg_sys::FmgrInfo,
        collation: Oid,
    },
    /// `-0` is `0`, and there is one NaN.
    Float4,
    Float8,
    /// `1 day` is `24 hours`.
    Interval,
    /// Its numbers are compared as numbers.
    Jsonb,
    Array(Box<Form>),
    /// With the form of each attribute that has not been dropped.
    Composite(OwnedLayout, Vec<(usize, Form)>),
    Range(*mut pg_sys::TypeCacheEntry, Box<Form>),
    /// With the form of its ranges.
    Multirange(*mut pg_sys::TypeCacheEntry, Box<Form>),
}

impl Form {
    fn new(of: Oid, modifier: i32, collation: Oid, is_key: bool) -> Self {
        // SAFETY: the type is that of an existing column or of a part of one, and entries of the type cache are never
        // freed.
        unsafe {
            let base = pg_sys::getBaseType(of);
            let cached = &mut *pg_sys::lookup_type_cache(base, pg_sys::TYPECACHE_HASH_EXTENDED_PROC_FINFO as i32);
            let stored = Self::Stored { length: cached.typlen, by_value: cached.typbyval };
            let is_text = cached.typelem == pg_sys::InvalidOid && collation != pg_sys::InvalidOid;
            let is_hashable = cached.hash_extended_proc != pg_sys::InvalidOid;
            match base {
                _ if cached.typtype as u8 == pg_sys::TYPTYPE_ENUM => {
                    let mut output = pg_sys::InvalidOid;
                    pg_sys::getTypeOutputInfo(base, &mut output, &mut false);
                    Self::Label { output }
                }
                pg_sys::INT2OID | pg_sys::INT4OID => Self::Integer,
                _ if !is_key => stored,
                pg_sys::NUMERICOID => Self::Number,
                pg_sys::FLOAT4OID => Self::Float4,
                pg_sys::FLOAT8OID => Self::Float8,
                pg_sys::INTERVALOID => Self::Interval,
                pg_sys::JSONBOID => Self::Jsonb,
                _ if is_text && is_hashable && !types::describe_type((of, modifier, collation)).equal_is_identical => {
                    Self::Hash { function: &raw mut cached.hash_extended_proc_finfo, collation }
                }
                _ => Self::of_container(base, collation).filter(|form| !form.has_exact_parts()).unwrap_or(stored),
            }
        }
    }

    /// `None` for a type that has no parts.
    unsafe fn of_container(of: Oid, collation: Oid) -> Option<Self> {
        let part = |of, collation| Box::new(Self::new(of, -1, collation, true));
        let wanted = pg_sys::TYPECACHE_RANGE_INFO | pg_sys::TYPECACHE_MULTIRANGE_INFO;
        // SAFETY: callers pass an existing type, and each kind of type has its part of the cache's entry.
        unsafe {
            let (cached, element) = (pg_sys::lookup_type_cache(of, wanted as i32), pg_sys::get_element_type(of));
            match (*cached).typtype as u8 {
                _ if element != pg_sys::InvalidOid => Some(Self::Array(part(element, collation))),
                pg_sys::TYPTYPE_RANGE => {
                    Some(Self::Range(cached, part((*(*cached).rngelemtype).type_id, (*cached).rng_collation)))
                }
                pg_sys::TYPTYPE_MULTIRANGE => {
                    let range = (*cached).rngtype;
                    Some(Self::Multirange(range, part((*range).type_id, collation)))
                }
                pg_sys::TYPTYPE_COMPOSITE => {
                    let layout = Layout::from_raw(&pg_sys::lookup_rowtype_tupdesc_copy(of, -1)).copy();
                    let form = |field: &Column| (field.number as usize - 1, Self::of_column(field, true));
                    let fields = relation::columns_of(layout.as_ptr()).iter().map(form).collect();
                    Some(Self::Composite(layout, fields))
                }
                _ => None,
            }
        }
    }

    fn of_column(column: &Column, is_key: bool) -> Self {
        let (of, modifier, collation) = column.of;
        Self::new(of, modifier, collation, is_key)
    }

    /// Whether equal values of a container are identical. A composite value holds its type's OID, which a restore
    /// changes.
    fn has_exact_parts(&self) -> bool {
        match self {
            Self::Array(part) | Self::Range(_, part) | Self::Multirange(_, part) => {
                matches!(**part, Self::Stored { .. } | Self::Integer)
            }
            _ => false,
        }
    }

    unsafe fn bytes(&self, value: Datum) -> Vec<u8> {
        // SAFETY: callers pass a value of the type that this is the form of.
        unsafe {
            let text = |text| CStr::from_ptr(text).to_bytes().to_vec();
            let detoasted = || pg_sys::pg_detoast_datum(value.cast_mut_ptr());
            match *self {
                Self::Stored { length, by_value } => image::bytes(value, length, by_value).into_vec(),
                Self::Integer => i64::from(value.value() as i32).to_le_bytes().to_vec(),
                Self::Number => text(pg_sys::numeric_normalize(detoasted().cast())),
                Self::Label { output } => text(pg_sys::OidOutputFunctionCall(output, value)),
                Self::Hash { function, collation } => [0i64, 1]
                    .map(|seed| {
                        pg_sys::FunctionCall2Coll(function, collation, value, seed.into()).value().to_le_bytes()
                    })
                    .concat(),
                Self::Float4 => {
                    let number = f32::from_bits(value.value() as u32);
                    (if number.is_nan() { f32::NAN } else { number + 0.0 }).to_le_bytes().to_vec()
                }
                Self::Float8 => {
                    let number = f64::from_bits(value.value() as u64);
                    (if number.is_nan() { f64::NAN } else { number + 0.0 }).to_le_bytes().to_vec()
                }
                Self::Interval => {
                    let interval = value.cast_mut_ptr::<pg_sys::Interval>().read_unaligned();
                    let days = i128::from(interval.month) * 30 + i128::from(interval.day);
                    (days * MICROSECONDS_A_DAY + i128::from(interval.time)).to_le_bytes().to_vec()
                }
                Self::Jsonb => {
                    let document = &raw mut (*detoasted().cast::<pg_sys::Jsonb>()).root;
                    without_trailing_zeros(&text(pg_sys::JsonbToCString(std::ptr::null_mut(), document, 0)))
                }
                Self::Array(ref element) => array_bytes(detoasted().cast(), element),
                Self::Composite(ref layout, ref fields) => {
                    let cells = layout.deform(detoasted().cast());
                    fields.iter().flat_map(|(index, form)| form.delimited(cells[*index])).collect()
                }
                Self::Range(cached, ref bound) => range_bytes(cached, detoasted().cast(), bound),
                Self::Multirange(cached, ref range) => {
                    let (mut count, mut ranges) = (0, std::ptr::null_mut());
                    compat::split_multirange(cached, detoasted().cast(), &mut count, &mut ranges);
                    (0..count as usize).flat_map(|index| range.delimited(Some((*ranges.add(index)).into()))).collect()
                }
            }
        }
    }

    /// The bytes after their length, so that several can follow each other.
    unsafe fn delimited(&self, cell: Cell) -> Vec<u8> {
        // SAFETY: callers pass a cell of the type that this is the form of.
        match cell.map(|value| unsafe { self.bytes(value) }) {
            Some(bytes) => [&(bytes.len() as u32).to_le_bytes(), &bytes[..]].concat(),
            None => u32::MAX.to_le_bytes().to_vec(),
        }
    }
}

unsafe fn array_bytes(array: *mut pg_sys::ArrayType, element: &Form) -> Vec<u8> {
    let (mut length, mut by_value, mut alignment) = (0, false, 0);
    let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
    // SAFETY: callers pass an array of the form's type. Its header is followed by each dimension's size and start.
    unsafe {
        let (of, dimensions) = ((*array).elemtype, (*array).ndim as usize);
        pg_sys::get_typlenbyvalalign(of, &mut length, &mut by_value, &mut alignment);
        pg_sys::deconstruct_array(array, of, length.into(), by_value, alignment, &mut values, &mut nulls, &mut count);
        let mut bytes = vec![dimensions as u8];
        bytes.extend(std::slice::from_raw_parts(array.add(1).cast::<u8>(), 2 * dimensions * size_of::<i32>()));
        for index in 0..count as usize {
            bytes.extend(element.delimited((!*nulls.add(index)).then(|| *values.add(index))));
        }
        bytes
    }
}

unsafe fn range_bytes(cached: *mut pg_sys::TypeCacheEntry, range: *mut pg_sys::RangeType, form: &Form) -> Vec<u8> {
    let (mut lower, mut upper, mut is_empty) = (pg_sys::RangeBound::default(), pg_sys::RangeBound::default(), false);
    // SAFETY: callers pass a range of the cached type, whose bounds have this form.
    unsafe {
        pg_sys::range_deserialize(cached, range, &mut lower, &mut upper, &mut is_empty);
        let mut bytes = Vec::new();
        for bound in [lower, upper].iter().filter(|_| !is_empty) {
            bytes.push(bound.inclusive.into());
            bytes.extend(form.delimited((!bound.infinite).then_some(bound.val)));
        }
        bytes
    }
}

/// The text of a `jsonb` value, with `1.50` as `1.5` and `1.0` as `1`. PostgreSQL prints no exponent.
fn without_trailing_zeros(json: &[u8]) -> Vec<u8> {
    let mut trimmed = Vec::new();
    let (mut in_string, mut is_escaped, mut in_fraction) = (false, false, false);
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

/// Where the parts of a key are in a row.
pub struct Key(Vec<(usize, Form)>, Vec<Column>);

impl Key {
    /// Without names it is the whole row, and is then the same only for identical rows.
    pub fn new(columns: &[Column], names: Option<&[String]>) -> Self {
        let parts = columns.iter().enumerate().filter(|(_, it)| names.is_none_or(|names| names.contains(&it.name)));
        Self(parts.map(|(index, column)| (index, Form::of_column(column, names.is_some()))).collect(), columns.to_vec())
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn id_of(&self, row: &Values) -> RowId {
        let cells = row.cells_as(&self.1);
        let mut digest = Md5::new();
        for (index, form) in &self.0 {
            // SAFETY: a projection gives values of the types of its columns.
            digest.update(unsafe { form.delimited(cells[*index]) });
        }
        RowId(digest.finalize().into())
    }
}
