//! What each query reads.

use super::definitions::{self, Definition};
use super::refreshes::Starter;
use super::{latest, query, row_security, rows_with, table, update};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::pg::relation::dropped::Dropped;
use crate::sql::QualifiedName;
use std::collections::BTreeSet;

/// The reader has then lost no source.
pub fn set(reader: Relation, sources: Vec<Relation>) -> Result<()> {
    forget_lost(reader)?;
    update("DELETE FROM freshet.dependencies WHERE reader = $1", &[&reader])?;
    update("INSERT INTO freshet.dependencies SELECT DISTINCT $1, unnest($2)", &[&reader, &sources])?;
    row_security::follow(reader)
}

/// The tables and streams that read any of these, each with its source, in the order of their OIDs.
pub fn readers_of(sources: &Vec<Relation>) -> Result<Vec<(Relation, Relation)>> {
    query(
        "SELECT reader, source FROM freshet.dependencies WHERE source = ANY ($1)
         UNION SELECT reader, source FROM freshet.subscriptions JOIN freshet.logs ON id = log
         JOIN freshet.stream_definitions ON name = reader WHERE source = ANY ($1)
         ORDER BY 1, 2",
        &[sources],
        |row| Ok((row.get("reader")?, row.get("source")?)),
    )
}

/// The relations that anything reads. Neither waits nor takes part in serializability.
pub fn all_sources() -> Result<Vec<Relation>> {
    let mut sources = spi::scan(table("dependencies")?, |row| row.get("source"))?;
    sources.extend(super::logs::all()?.iter().map(|log| log.source));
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

/// The name of each source that the reader has lost, with the columns that it had.
pub fn lost_columns(reader: Relation) -> Result<Vec<(QualifiedName, Vec<String>)>> {
    query("SELECT * FROM freshet.lost_sources WHERE reader = $1 AND columns <> '{}'", &[&reader], |row| {
        Ok((QualifiedName::new(&row.get::<String>("schema")?, row.get::<String>("name")?), row.get("columns")?))
    })
}

pub fn forget_lost(reader: Relation) -> Result<()> {
    update("DELETE FROM freshet.lost_sources WHERE reader = $1", &[&reader])
}

/// The tables that wait for a relation of this name. Neither waits nor takes part in serializability.
pub fn waiting_for(name: &QualifiedName) -> Result<Vec<Relation>> {
    let lost = spi::scan(table("lost_sources")?, |row| {
        Ok((row.get("reader")?, QualifiedName::new(&row.get::<String>("schema")?, row.get::<String>("name")?)))
    })?;
    Ok(lost.into_iter().filter(|(_, it)| it == name).map(|(reader, _)| reader).collect())
}

/// One of these that has the name of a source that the reader lost, but neither its owner nor the reader's.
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
    /// A manual table counts as a plain one.
    Pulled,
    /// A suspended one does too.
    Scheduled,
}

/// The dynamic tables that a reader reads, directly or through others.
pub fn upstream(reader: Relation, reach: UpstreamScope) -> Result<Vec<Relation>> {
    let is_followed = |it: Definition| match reach {
        UpstreamScope::All => true,
        UpstreamScope::Pulled => it.is_pulled(Starter::Call),
        UpstreamScope::Scheduled => it.is_pulled(Starter::Scheduler),
    };
    let (mut found, mut open) = (BTreeSet::new(), vec![reader]);
    latest(|| {
        while let Some(reader) = open.pop() {
            for source in rows_with("dependencies", ("reader", &reader), |row| row.get("source"))? {
                if !found.contains(&source) && definitions::visible(source)?.is_some_and(is_followed) {
                    found.insert(source);
                    open.push(source);
                }
            }
        }
        Ok(found.into_iter().collect())
    })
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
