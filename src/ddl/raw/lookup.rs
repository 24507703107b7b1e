//! Finds the relations that a command names.

use crate::pg::relation::Relation;
use pgrx::pg_sys::{self, RangeVar};

/// The relation that the name stands for under the search path. Takes no lock.
///
/// # Safety
/// The name is null, or a part of a parse tree.
pub unsafe fn existing(name: *const RangeVar) -> Option<Relation> {
    if name.is_null() {
        return None;
    }
    let lock = pg_sys::NoLock as i32;
    let flags = pg_sys::RVROption::RVR_MISSING_OK;
    // SAFETY: the caller promises a valid name.
    Relation::from_oid(unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, flags, None, std::ptr::null_mut()) })
}

/// The relation of that name in the schema where a new one would go. `None` for a temporary one.
///
/// # Safety
/// The name is null, or a part of a parse tree.
pub unsafe fn created(name: *const RangeVar) -> Option<Relation> {
    // SAFETY: the caller promises a valid name.
    unsafe {
        let name = name.as_ref()?;
        if name.relpersistence as u8 == pg_sys::RELPERSISTENCE_TEMP {
            return None;
        }
        Relation::from_oid(pg_sys::get_relname_relid(name.relname, pg_sys::RangeVarGetCreationNamespace(name)))
    }
}

/// The numbers of the files that hold the rows of a table and its partitions. A rewrite gives it other files.
pub fn files_of(table: Relation) -> Vec<u32> {
    table.leaves().into_iter().filter_map(Relation::file).collect()
}
