//! Hashing and comparing keys of any types, NULLs included, as `GROUP BY` does.

use super::canonical::canonical;
use super::image;
use crate::pg::ffi::layout::Cell;
use crate::pg::relation::Column;
use pgrx::pg_sys::{self, Oid};
use smallvec::SmallVec;

/// The most arguments that a function takes. Further columns are left out of a hash.
pub const HASHED_COLUMNS: usize = 100;

#[derive(Clone, Copy)]
pub struct KeyColumn {
    /// Entries of the type cache are never freed.
    cached: *mut pg_sys::TypeCacheEntry,
    collation: Oid,
}

impl Column {
    pub fn key_column(&self) -> KeyColumn {
        KeyColumn::new(self.of.0, self.of.2)
    }
}

impl KeyColumn {
    pub fn new(of: Oid, collation: Oid) -> Self {
        let wanted = pg_sys::TYPECACHE_EQ_OPR | pg_sys::TYPECACHE_EQ_OPR_FINFO | pg_sys::TYPECACHE_HASH_PROC_FINFO;
        // SAFETY: a type that does not exist is an error.
        let cached = unsafe { pg_sys::lookup_type_cache(pg_sys::getBaseType(of), wanted as i32) };
        Self {
            cached,
            collation: if collation == pg_sys::InvalidOid { pg_sys::DEFAULT_COLLATION_OID } else { collation },
        }
    }

    unsafe fn bytes(self, value: pg_sys::Datum) -> SmallVec<[u8; 32]> {
        // SAFETY: callers pass a value of this column.
        unsafe { image::bytes(value, (*self.cached).typlen, (*self.cached).typbyval) }
    }

    /// The same only for identical values.
    unsafe fn image(self, value: pg_sys::Datum) -> SmallVec<[u8; 32]> {
        // SAFETY: callers pass a value of this column.
        unsafe { self.bytes(canonical(value, (*self.cached).type_id)) }
    }

    /// # Safety
    /// The cells are of this column.
    pub unsafe fn identical(self, a: Cell, b: Cell) -> bool {
        // SAFETY: promised by the caller.
        unsafe { a.map(|value| self.image(value)) == b.map(|value| self.image(value)) }
    }

    /// # Safety
    /// The cells are of this column.
    pub unsafe fn equal(self, a: Cell, b: Cell) -> bool {
        // SAFETY: promised by the caller.
        unsafe {
            match a.zip(b) {
                Some((a, b)) if (*self.cached).eq_opr != pg_sys::InvalidOid => {
                    pg_sys::FunctionCall2Coll(&raw mut (*self.cached).eq_opr_finfo, self.collation, a, b).value() as u8
                        != 0
                }
                _ => self.identical(a, b),
            }
        }
    }

    unsafe fn hash(self, value: pg_sys::Datum) -> u32 {
        // SAFETY: callers pass a value of this column.
        unsafe {
            if (*self.cached).hash_proc != pg_sys::InvalidOid {
                pg_sys::FunctionCall1Coll(&raw mut (*self.cached).hash_proc_finfo, self.collation, value).value() as u32
            } else if (*self.cached).eq_opr == pg_sys::InvalidOid {
                of_bytes(&self.bytes(value))
            } else {
                1
            }
        }
    }
}

/// FNV-1a. Indexes hold its results, so it is part of the stored format.
fn of_bytes(bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// For sorting only, so it may change.
pub fn of_image(image: &[u8]) -> u64 {
    let (words, rest) = image.as_chunks();
    let words = words.iter().map(|&word| u64::from_ne_bytes(word));
    words.fold(of_bytes(rest).into(), |hash: u64, word| {
        (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

/// The same for equal keys.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn of_key(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> i32 {
    // SAFETY: promised by the caller.
    let hashes =
        key.into_iter().take(HASHED_COLUMNS).map(|(column, cell)| cell.map_or(0, |it| unsafe { column.hash(it) }));
    hashes.fold(0u32, |sum, hash| (sum.rotate_left(5) ^ hash).wrapping_mul(0x9e37_79b1)) as i32
}

/// As [`of_key`], but it may change, and it also spreads the values of a type that has no hash function.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn for_sorting(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> u64 {
    let mut sum = 0u64;
    for (column, cell) in key {
        // SAFETY: promised by the caller.
        let hash = unsafe {
            match cell {
                None => 0,
                Some(value) if (*column.cached).hash_proc == pg_sys::InvalidOid => of_bytes(&column.bytes(value)),
                Some(value) => column.hash(value),
            }
        };
        sum = (sum.rotate_left(23) ^ u64::from(hash)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    sum
}

/// The same only for identical keys.
///
/// # Safety
/// Each cell is of its column.
pub unsafe fn image_of_key(key: impl IntoIterator<Item = (KeyColumn, Cell)>) -> Vec<u8> {
    let mut image = Vec::with_capacity(64);
    for (column, cell) in key {
        // SAFETY: promised by the caller.
        let bytes = cell.map(|value| unsafe { column.image(value) });
        image.extend(bytes.as_ref().map_or(u32::MAX, |it| it.len() as u32).to_le_bytes());
        image.extend_from_slice(&bytes.unwrap_or_default());
    }
    image
}
