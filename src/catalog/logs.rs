//! Which source has which log.

use super::installation::table;
use super::statements::update;
use super::{formats, row_security};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub id: i32,
    pub source: Relation,
}

/// Writers and DDL may call this, since it neither waits nor takes a predicate lock.
pub fn all() -> Result<Vec<Entry>> {
    spi::scan(table("logs")?, |row| Ok(Entry { id: row.get("id")?, source: row.get("source")? }))
}

pub fn insert(entry: Entry) -> Result<()> {
    update("INSERT INTO freshet.logs VALUES ($1, $2, $3)", &[&entry.id, &entry.source, &formats::LOG])?;
    row_security::follow(entry.source)
}

/// Gives a log another source, and keeps its subscriptions. While `meanwhile` runs, the log belongs to no source.
pub fn replace(entry: Entry, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    update("DELETE FROM freshet.logs WHERE id = $1", &[&entry.id])?;
    meanwhile()?;
    insert(entry)
}

/// Removes a log, and the subscriptions to it, from the catalog.
pub fn delete(id: i32) -> Result<()> {
    update(
        "WITH gone AS (DELETE FROM freshet.subscriptions WHERE log = $1) DELETE FROM freshet.logs WHERE id = $1",
        &[&id],
    )
}
