//! What each query reads.

use super::{query, update};
use crate::base::error::Result;
use crate::pg::relation::Relation;

pub fn set(reader: Relation, sources: Vec<Relation>) -> Result<()> {
    update("DELETE FROM freshet.dependencies WHERE reader = $1", &[&reader])?;
    update("INSERT INTO freshet.dependencies SELECT $1, unnest($2)", &[&reader, &sources])
}

/// Forgets that anything reads these, and gives each such reader with its source.
pub fn remove_sources(sources: &Vec<Relation>) -> Result<Vec<(Relation, Relation)>> {
    query("DELETE FROM freshet.dependencies WHERE source = ANY ($1) RETURNING *", &[sources], |row| {
        Ok((row.get("reader")?, row.get("source")?))
    })
}

/// How far to follow what a reader reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    All,
    /// A manual table counts as a plain one.
    Pulled,
    /// A suspended one does too.
    Scheduled,
}

/// The dynamic tables that a reader reads, directly or through others.
pub fn upstream(reader: Relation, reach: Reach) -> Result<Vec<Relation>> {
    query(
        "WITH RECURSIVE edges AS NOT MATERIALIZED (
             SELECT reader, source FROM freshet.dependencies JOIN freshet.definitions ON name = source
             WHERE ($2 OR target_lag <> 'manual') AND ($3 OR NOT suspended)),
         found (name) AS (
             SELECT source FROM edges WHERE reader = $1 UNION SELECT source FROM found JOIN edges ON reader = name)
         SELECT name FROM found",
        &[&reader, &(reach == Reach::All), &(reach != Reach::Scheduled)],
        |row| row.get("name"),
    )
}

/// Each pair of a reader and a dynamic table that it reads.
pub fn edges() -> Result<Vec<(Relation, Relation)>> {
    query("SELECT reader, source FROM freshet.dependencies JOIN freshet.definitions ON name = source", &[], |row| {
        Ok((row.get("reader")?, row.get("source")?))
    })
}

/// The views of the table's owner that read it through `live_changes`.
pub fn live_views(table: Relation) -> Result<Vec<Relation>> {
    query(
        "SELECT DISTINCT v.oid::regclass AS name
         FROM pg_class t JOIN pg_depend d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, t.oid)
         JOIN pg_rewrite r ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
         JOIN pg_class v ON v.oid = r.ev_class AND v.relowner = t.relowner
         JOIN pg_depend f ON (f.classid, f.objid) = (d.classid, d.objid)
         WHERE t.oid = $1 AND (f.refclassid, f.refobjid) = ('pg_proc'::regclass, 'freshet.live_changes'::regproc)",
        &[&table],
        |row| row.get("name"),
    )
}
