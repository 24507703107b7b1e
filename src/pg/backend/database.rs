//! The databases of the server.

use crate::pg::ffi::systable;
use pgrx::pg_sys;

/// The connection limit that marks a database whose `DROP` was interrupted.
const HALF_DROPPED: i32 = -2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Database(u32);

impl Database {
    /// A worker that is connected to no database can read the shared catalogs only.
    pub const NONE: Self = Self(0);

    pub fn id(self) -> u32 {
        self.0
    }

    pub fn current() -> Self {
        // SAFETY: a backend has one thread.
        Self(unsafe { pg_sys::MyDatabaseId }.to_u32())
    }

    /// The databases that take connections and are not templates. Needs a transaction.
    pub fn all() -> Vec<Self> {
        let mut databases = Vec::new();
        // SAFETY: each tuple is a row of `pg_database`.
        systable::with_table(pg_sys::DatabaseRelationId, |table| unsafe {
            systable::each_tuple(table, None, std::ptr::null_mut(), &mut [], |tuple| {
                let row = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_database>(tuple);
                if row.datallowconn && !row.datistemplate && row.datconnlimit > HALF_DROPPED {
                    databases.push(Self(row.oid.to_u32()));
                }
                true
            })
        });
        databases
    }
}
