//! Runs statements of any kind that a user wrote, as that user.

use crate::error::Result;
use crate::pg::backend::{identity, spi};
use crate::pg::ffi::{compat, list, text};
use crate::sql::Sql;
use pgrx::pg_sys;

/// Runs a statement under a new snapshot. Its rows are counted, and not kept.
pub fn run(statement: &Sql) -> Result<u64> {
    // SAFETY: the text is a C string, and the receiver is PostgreSQL's own.
    spi::connected(|| unsafe {
        let options = pg_sys::SPIExecuteOptions { dest: pg_sys::None_Receiver, ..Default::default() };
        spi::checked(pg_sys::SPI_execute_extended(text::palloc(statement.as_str()), &options))?;
        Ok(pg_sys::SPI_processed)
    })
}

/// Runs `work` with these settings, as the current user. The work cannot change to another role.
pub fn run_as_self<T>(settings: &[String], work: impl FnOnce() -> T) -> T {
    let mut user = pg_sys::InvalidOid;
    let mut context = 0;
    // SAFETY: the security context is restored below.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(user, context | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        let result = identity::with_settings(settings, work);
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// The schemas in which to look for a name, in order, and the name without its schema.
pub fn search_for(name: &str) -> (Vec<String>, String) {
    // SAFETY: a malformed name is an error, and the others give a valid `RangeVar`. The path lists schemas.
    unsafe {
        let parsed = *pg_sys::makeRangeVarFromNameList(compat::parse_name(text::palloc(name)));
        let path = list::oids(pg_sys::fetch_search_path(false));
        let schemas = match text::owned(parsed.schemaname) {
            Some(schema) => vec![schema],
            None => path.into_iter().filter_map(|schema| text::owned(pg_sys::get_namespace_name(schema))).collect(),
        };
        (schemas, text::owned(parsed.relname).unwrap_or_default())
    }
}
