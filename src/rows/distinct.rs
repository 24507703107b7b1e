//! Counts the distinct values in a set of rows, for the planner.
//!
//! A thousand new sales may have ten stores. The planner looks each store up only once if it knows that, and otherwise
//! takes every row to have a store of its own.

use super::row_set::RowSet;
use crate::pg::ffi::layout;
use pgrx::pg_sys::{self, Datum};
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

/// So many of the first rows stand for them all.
const SAMPLED_ROWS: usize = 3_000;

/// A long value is told by its first bytes.
const HASHED_BYTES: usize = 64;

/// Only the first columns of a very wide set are counted.
const COUNTED_COLUMNS: usize = 64;

impl RowSet {
    /// For each column, about how many distinct values it has, as a share of the rows. Values are compared as they are
    /// stored, so none is fetched or unpacked.
    pub(super) fn distinct_shares(&self) -> Vec<f32> {
        let hasher = RandomState::new();
        let width = self.layout().width().min(COUNTED_COLUMNS);
        let mut hashes = vec![HashSet::new(); width];
        let mut sampled = 0;
        // SAFETY: the slot is of the store's layout, and each row is hashed before the next is read.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout().as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            // A loop keeps its place in the set with the first read pointer.
            let own_pointer = pg_sys::tuplestore_alloc_read_pointer(self.store(), pg_sys::EXEC_FLAG_REWIND as i32);
            pg_sys::tuplestore_select_read_pointer(self.store(), own_pointer);
            pg_sys::tuplestore_rescan(self.store());
            while sampled < SAMPLED_ROWS && pg_sys::tuplestore_gettupleslot(self.store(), true, false, slot) {
                sampled += 1;
                for (index, cell) in layout::from_slot(slot, 0..width).into_iter().enumerate() {
                    hashes[index].insert(cell.map(|value| hash(&hasher, value, self.layout().attribute(index))));
                }
            }
            pg_sys::tuplestore_select_read_pointer(self.store(), 0);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        hashes.iter().map(|distinct| distinct.len() as f32 / sampled.max(1) as f32).collect()
    }
}

/// # Safety
/// The value is of the attribute's type.
unsafe fn hash(hasher: &RandomState, value: Datum, attribute: &pg_sys::FormData_pg_attribute) -> u64 {
    if attribute.attbyval {
        return value.value() as u64;
    }
    // SAFETY: promised by the caller. The value has at least so many bytes.
    unsafe {
        let length = match attribute.attlen {
            -1 => pgrx::varsize_any(value.cast_mut_ptr()),
            fixed => fixed.max(1) as usize,
        };
        hasher.hash_one(std::slice::from_raw_parts(value.cast_mut_ptr::<u8>(), length.min(HASHED_BYTES)))
    }
}
