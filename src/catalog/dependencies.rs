//! The relations that each query reads, and the sources that were dropped and may come back.

use super::definitions::{self, Definition};
use super::installation::table;
use super::refreshes::Starter;
use super::statements::{latest, query, rows_with, update};
use super::{citus, logs, row_security};
use crate::error::Result;
use crate::pg::backend::spi::{self, Row};
use crate::pg::relation::Relation;
use crate::pg::relation::dropped::Dropped;
use crate::sql::QualifiedName;
use std::collections::{BTreeMap, BTreeSet};

/// Records all that the reader reads now. The reader then waits for no lost source.
pub fn set(reader: Relation, sources: Vec<Relation>) -> Result<()> {
    forget_lost(reader)?;
    update("DELETE FROM freshet.dependencies WHERE reader = $1", &[&reader])?;
    update("INSERT INTO freshet.dependencies SELECT DISTINCT $1, unnest($2)", &[&reader, &sources])?;
    row_security::follow(reader)
}

pub fn sources_of(reader: Relation) -> Result<Vec<Relation>> {
    query("SELECT source FROM freshet.dependencies WHERE reader = $1", &[&reader], |row| row.get("source"))
}

/// The sources as the active snapshot sees them. This runs no SQL.
pub fn visible_sources_of(reader: Relation) -> Result<Vec<Relation>> {
    rows_with("dependencies", ("reader", &reader), |row| row.get("source"))
}

/// The tables and streams that read any of these, each with its source, in the order of their OIDs.
/// Those of [`citus::unheeded_fragments`] are left out.
pub fn readers_of(sources: &Vec<Relation>) -> Result<Vec<(Relation, Relation)>> {
    let unheeded = citus::unheeded_fragments()?;
    query(
        "SELECT reader, source FROM freshet.dependencies WHERE source = ANY ($1) AND reader <> ALL ($2)
         UNION SELECT reader, source FROM freshet.subscriptions JOIN freshet.logs ON id = log
         JOIN freshet.stream_definitions ON name = reader WHERE source = ANY ($1)
         ORDER BY 1, 2",
        &[sources, &unheeded],
        |row| Ok((row.get("reader")?, row.get("source")?)),
    )
}

/// Each table, with each relation that it reads.
pub fn all() -> Result<Vec<(Relation, Relation)>> {
    query("SELECT reader, source FROM freshet.dependencies", &[], |row| Ok((row.get("reader")?, row.get("source")?)))
}

/// As [`all`], and each stream with its source.
pub fn all_with_streams() -> Result<Vec<(Relation, Relation)>> {
    query("SELECT name, source FROM freshet.reads", &[], |row| Ok((row.get("name")?, row.get("source")?)))
}

/// The relations that anything reads. This neither waits nor takes a predicate lock.
pub fn all_sources() -> Result<Vec<Relation>> {
    let mut sources = spi::scan(table("dependencies")?, |row| row.get("source"))?;
    sources.extend(logs::all()?.iter().map(|log| log.source));
    Ok(sources)
}

/// Keeps the name, the owner and the columns of a source that was dropped, for each table that read it.
pub fn note_lost(source: &Dropped) -> Result<()> {
    update(
        "WITH gone AS (DELETE FROM freshet.dependencies WHERE source = $1 RETURNING reader)
         INSERT INTO freshet.lost_sources SELECT reader, $2, $3, $4, $5 FROM gone ON CONFLICT DO NOTHING",
        &[&source.relation, &source.name.schema, &source.name.name, &source.owner.name().to_string(), &source.columns],
    )
}

fn lost_name(row: &Row) -> Result<QualifiedName> {
    Ok(QualifiedName { schema: row.get("schema")?, name: row.get("name")? })
}

/// The name of each source that the reader has lost, with the columns that it had.
pub fn lost_columns(reader: Relation) -> Result<Vec<(QualifiedName, Vec<String>)>> {
    let sql = "SELECT * FROM freshet.lost_sources WHERE reader = $1 AND columns <> '{}'";
    query(sql, &[&reader], |row| Ok((lost_name(row)?, row.get("columns")?)))
}

pub fn forget_lost(reader: Relation) -> Result<()> {
    update("DELETE FROM freshet.lost_sources WHERE reader = $1", &[&reader])
}

/// The tables that wait for a relation of this name. This neither waits nor takes a predicate lock.
pub fn waiting_for(name: &QualifiedName) -> Result<Vec<Relation>> {
    let lost = spi::scan(table("lost_sources")?, |row| Ok((row.get("reader")?, lost_name(row)?)))?;
    Ok(lost.into_iter().filter(|(_, awaited)| awaited == name).map(|(reader, _)| reader).collect())
}

/// One of `sources` that has the name of a source that the reader lost, and belongs neither to the owner of that
/// source nor to the reader's.
pub fn foreign_replacement(reader: Relation, sources: &Vec<Relation>) -> Result<Option<Relation>> {
    let found = query(
        "SELECT c.oid::regclass AS name
         FROM freshet.lost_sources l JOIN pg_namespace n ON nspname = l.schema
         JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, l.name::name) JOIN pg_class r ON r.oid = l.reader
         WHERE l.reader = $1 AND c.oid = ANY ($2) AND c.relowner <> r.relowner
             AND c.relowner IS DISTINCT FROM to_regrole(l.owner)",
        &[&reader, sources],
        |row| row.get("name"),
    );
    Ok(found?.pop())
}

/// How far to follow what a reader reads.
#[derive(Clone, Copy, PartialEq)]
pub enum UpstreamScope {
    All,
    /// The tables that a called refresh pulls. A manual table counts as a plain one.
    Pulled,
}

impl UpstreamScope {
    fn includes(self, definition: &Definition) -> bool {
        match self {
            Self::All => true,
            Self::Pulled => definition.is_pulled(Starter::Call),
        }
    }
}

/// The dynamic tables that a reader reads, directly or through others.
pub fn upstream(reader: Relation, scope: UpstreamScope) -> Result<Vec<Relation>> {
    upstream_of_any(&[reader], scope)
}

/// The same for several readers. A table that they share is visited once.
pub fn upstream_of_any(readers: &[Relation], scope: UpstreamScope) -> Result<Vec<Relation>> {
    let mut found = BTreeSet::new();
    let mut unvisited = readers.to_vec();
    latest(|| {
        while let Some(reader) = unvisited.pop() {
            for source in rows_with("dependencies", ("reader", &reader), |row| row.get("source"))? {
                if !found.contains(&source)
                    && let Some(definition) = definitions::visible(source)?
                    && scope.includes(&definition)
                {
                    found.insert(source);
                    unvisited.push(source);
                }
            }
        }
        Ok(found.into_iter().collect())
    })
}

/// The tables that each reader reads, in the order of their OIDs. The views between them are left out.
pub fn tables_read() -> Result<BTreeMap<Relation, Vec<Relation>>> {
    let sql = "SELECT reader, array_agg(source ORDER BY source) AS sources
               FROM freshet.dependencies JOIN pg_class c ON c.oid = source WHERE c.relkind <> 'v' GROUP BY reader";
    Ok(query(sql, &[], |row| Ok((row.get("reader")?, row.get("sources")?)))?.into_iter().collect())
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
