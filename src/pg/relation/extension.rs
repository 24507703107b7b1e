//! freshet's row in `pg_extension`.

use crate::pg::backend::spi::Value;
use crate::pg::ffi::systable;
use pgrx::pg_sys;
use std::ffi::CStr;

const NAME: &CStr = c"freshet";

/// The version of the SQL objects in this database. Like any read of a catalog, it cannot fail a writer.
pub fn version() -> Option<String> {
    let mut version = None;
    // SAFETY: each tuple is a row of `pg_extension`, in which neither the name nor the version is NULL.
    systable::with_table(pg_sys::ExtensionRelationId, |table| unsafe {
        systable::each_tuple(table, None, std::ptr::null_mut(), &mut [], |tuple| {
            let field = |column: u32| pg_sys::SPI_getbinval(tuple, (*table).rd_att, column as i32, &mut false);
            let is_freshet = CStr::from_ptr(field(pg_sys::Anum_pg_extension_extname).cast_mut_ptr()) == NAME;
            if is_freshet {
                version = String::read(Some(field(pg_sys::Anum_pg_extension_extversion)));
            }
            !is_freshet
        })
    });
    version
}

/// Whether this backend is running freshet's own script, of `CREATE EXTENSION` or `ALTER EXTENSION UPDATE`.
pub fn is_in_script() -> bool {
    // SAFETY: a backend has one thread, and the name is a C string.
    unsafe {
        let current = pg_sys::CurrentExtensionObject;
        pg_sys::creating_extension && pg_sys::get_extension_oid(NAME.as_ptr(), true) == current
    }
}
