//! The foreign servers that postgres_fdw reaches, and their tables.

use super::statements::query;
use crate::error::Result;
use crate::pg::relation::Relation;

/// A wrapper is known by its handler, because it can be renamed, and a database can have several.
pub fn all() -> Result<Vec<String>> {
    query(
        "SELECT srvname::text AS name
         FROM pg_foreign_server JOIN pg_foreign_data_wrapper wrapper ON wrapper.oid = srvfdw
         WHERE (SELECT prosrc FROM pg_proc WHERE oid = fdwhandler) = 'postgres_fdw_handler'",
        &[],
        |row| row.get("name"),
    )
}

/// The servers that have any of these foreign tables.
pub fn of(tables: &Vec<Relation>) -> Result<Vec<String>> {
    query(
        "SELECT DISTINCT srvname::text AS name FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
         WHERE ftrelid = ANY ($1) AND srvname = ANY ($2)",
        &[tables, &all()?],
        |row| row.get("name"),
    )
}

pub fn tables() -> Result<Vec<Relation>> {
    query(
        "SELECT ftrelid::regclass AS name FROM pg_foreign_table JOIN pg_foreign_server s ON s.oid = ftserver
         WHERE srvname = ANY ($1)",
        &[&all()?],
        |row| row.get("name"),
    )
}
