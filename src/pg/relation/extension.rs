//! freshet's row in `pg_extension`.

use crate::pg::backend::spi::Value;
use pgrx::pg_sys;
use std::ptr::null_mut;

/// The version of the SQL objects in this database. Like any read of a catalog, it cannot fail a writer.
pub fn version() -> Option<String> {
    // SAFETY: each tuple is a row of `pg_extension`, and is read before the scan moves on.
    unsafe {
        let lock = pg_sys::AccessShareLock as i32;
        let table = pg_sys::table_open(pg_sys::ExtensionRelationId, lock);
        let scan = pg_sys::systable_beginscan(table, pg_sys::InvalidOid, false, null_mut(), 0, null_mut());
        let field = |tuple, column: u32| pg_sys::SPI_getbinval(tuple, (*table).rd_att, column as i32, &mut false);
        let is_freshet = |&tuple: &pg_sys::HeapTuple| {
            std::ffi::CStr::from_ptr(field(tuple, pg_sys::Anum_pg_extension_extname).cast_mut_ptr()) == c"freshet"
        };
        let version = std::iter::from_fn(|| Some(pg_sys::systable_getnext(scan)).filter(|tuple| !tuple.is_null()))
            .find(is_freshet)
            .and_then(|tuple| String::read(Some(field(tuple, pg_sys::Anum_pg_extension_extversion))));
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, lock);
        version
    }
}

/// Whether this backend is running freshet's own script, of `CREATE EXTENSION` or `ALTER EXTENSION UPDATE`.
pub fn is_in_script() -> bool {
    // SAFETY: a backend has one thread, and the name is a C string.
    unsafe {
        pg_sys::creating_extension
            && pg_sys::get_extension_oid(c"freshet".as_ptr(), true) == { pg_sys::CurrentExtensionObject }
    }
}
