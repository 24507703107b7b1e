//! Hashing and comparing keys of any types, NULLs included, as `GROUP BY` does.
//!
//! Two values are *equal* if their type's `=` says so, and *identical* if their bytes are the same: `1.0` and `1.00`
//! are equal and not identical. For a type without `=`, such as `json`, only identical values are equal.

use super::canonical;
use super::image::{self, ValueBytes};
use crate::pg::ffi::layout::Cell;
use crate::pg::relation::Column;
use pgrx::pg_sys::{self, Datum, Oid};

/// The most arguments that a function takes. Further columns are left out of a hash.
pub const HASHED_COLUMNS: usize = 100;

/// How the values of one column are compared and hashed.
#[derive(Clone, Copy)]
pub struct KeyColumn {
    /// Entries of the type cache are never freed.
    cached: *mut pg_sys::TypeCacheEntry,
    collation: Oid,
}

impl KeyColumn {
    pub fn new(of: Oid, collation: Oid) -> Self {
        let wanted = pg_sys::TYPECACHE_EQ_OPR | pg_sys::TYPECACHE_EQ_OPR_FINFO | pg_sys::TYPECACHE_HASH_PROC_FINFO;
        // SAFETY: a type that does not exist is an error.
        let cached = unsafe { pg_sys::lookup_type_cache(pg_sys::getBaseType(of), wanted as i32) };
        let collation = if collation == pg_sys::InvalidOid { pg_sys::DEFAULT_COLLATION_OID } else { collation };
        Self { cached, collation }
    }

    pub fn of(column: &Column) -> Self {
        let (of, _, collation) = column.of;
        Self::new(of, collation)
    }

    /// # Safety
    /// The cells are of this column.
    pub unsafe fn identical(self, first: Cell, second: Cell) -> bool {
        // SAFETY: promised by the caller.
        unsafe { first.map(|value| self.image(value)) == second.map(|value| self.image(value)) }
    }

    /// # Safety
    /// The cells are of this column.
    pub unsafe fn equal(self, first: Cell, second: Cell) -> bool {
        // SAFETY: promised by the caller.
        unsafe {
            match (first, second) {
                (Some(first), Some(second)) if self.has_equality() => {
                    let equals = &raw mut (*self.cached).eq_opr_finfo;
                    pg_sys::FunctionCall2Coll(equals, self.collation, first, second).value() as u8 != 0
                }
                _ => self.identical(first, second),
            }
        }
    }

    fn has_equality(self) -> bool {
        // SAFETY: the entry is never freed.
        unsafe { (*self.cached).eq_opr != pg_sys::InvalidOid }
    }

    fn has_hash_function(self) -> bool {
        // SAFETY: the entry is never freed.
        unsafe { (*self.cached).hash_proc != pg_sys::InvalidOid }
    }

    unsafe fn bytes(self, value: Datum) -> ValueBytes {
        // SAFETY: callers pass a value of this column.
        unsafe { image::bytes(value, (*self.cached).typlen, (*self.cached).typbyval) }
    }

    /// Bytes that are the same only for identical values.
    unsafe fn image(self, value: Datum) -> ValueBytes {
        // SAFETY: callers pass a value of this column.
        unsafe { self.bytes(canonical::value(value, (*self.cached).type_id)) }
    }

    /// A number that is the same for equal values.
    unsafe fn hash(self, value: Datum) -> u32 {
        // SAFETY: callers pass a value of this column.
        unsafe {
            if self.has_hash_function() {
                let hash = &raw mut (*self.cached).hash_proc_finfo;
                pg_sys::FunctionCall1Coll(hash, self.collation, value).value() as u32
            } else if self.has_equality() {
                // Equal values may have different bytes, so nothing of them can be hashed.
                1
            } else {
                of_bytes(&self.bytes(value))
            }
        }
    }
}

/// FNV-1a. Indexes hold its results, so it is part of the stored format.
fn of_bytes(bytes: &[u8]) -> u32 {
    let mut hash: u32 = 0x811c_9dc5;
    for &byte in bytes {
        hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    }
    hash
}

/// A step of the hashes that are only used for sorting. They are not stored, so they may change.
fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A hash of a row's image, for sorting.
pub fn of_image(image: &[u8]) -> u64 {
    let (words, rest) = image.as_chunks();
    let mut hash = u64::from(of_bytes(rest));
    for &word in words {
        hash = mix(hash, u64::from_ne_bytes(word));
    }
    hash
}

/// The result of `freshet.key_hash()`, which is the same for equal keys. Indexes hold it, so it must never change.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn of_key(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> i32 {
    let mut combined = 0u32;
    for (column, cell) in key.into_iter().take(HASHED_COLUMNS) {
        let hash = match cell {
            // SAFETY: promised by the caller.
            Some(value) => unsafe { column.hash(value) },
            None => 0,
        };
        combined = (combined.rotate_left(5) ^ hash).wrapping_mul(0x9e37_79b1);
    }
    combined as i32
}

/// A hash of a key, for sorting. Unlike [`of_key`], it also spreads the values of a type that has no hash function.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn for_sorting(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> u64 {
    let mut combined = 0;
    for (column, cell) in key {
        // SAFETY: promised by the caller.
        let hash = unsafe {
            match cell {
                None => 0,
                Some(value) if column.has_hash_function() => column.hash(value),
                Some(value) => of_bytes(&column.bytes(value)),
            }
        };
        combined = mix(combined, hash.into());
    }
    combined
}

/// Bytes that are the same only for identical keys: the length and the bytes of each value, or `u32::MAX` for NULL.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn image_of_key(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> Vec<u8> {
    let mut image = Vec::with_capacity(64);
    for (column, cell) in key {
        let Some(value) = cell else {
            image.extend(u32::MAX.to_le_bytes());
            continue;
        };
        // SAFETY: promised by the caller.
        let bytes = unsafe { column.image(value) };
        image.extend((bytes.len() as u32).to_le_bytes());
        image.extend_from_slice(&bytes);
    }
    image
}
