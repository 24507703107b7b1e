//! Which source has which log.

use super::{formats, row_security, table, update};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub id: i32,
    pub source: Relation,
}

/// Neither waits nor takes part in serializability, so writers and DDL can call it.
pub fn all() -> Result<Vec<Entry>> {
    spi::scan(table("logs")?, |row| Ok(Entry { id: row.get("id")?, source: row.get("source")? }))
}

pub fn insert(entry: Entry) -> Result<()> {
    update("INSERT INTO freshet.logs VALUES ($1, $2, $3)", &[&entry.id, &entry.source, &formats::LOG])?;
    row_security::follow(entry.source)
}

/// Gives a log another source, and keeps its subscriptions. It has no source `meanwhile`.
pub fn replace(entry: Entry, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    update("DELETE FROM freshet.logs WHERE id = $1", &[&entry.id])?;
    meanwhile()?;
    insert(entry)
}

/// Its subscriptions go with it.
pub fn delete(id: i32) -> Result<()> {
    update(
        "WITH gone AS (DELETE FROM freshet.subscriptions WHERE log = $1) DELETE FROM freshet.logs WHERE id = $1",
        &[&id],
    )
}
