//! Who reads which columns of which log, and how far each has come. A reader has one frontier for all its logs.

use super::raw::by_key::{self, ColumnValue};
use super::{definitions, latest, logs, query, rows_with, streams, table, update};
use crate::error::Result;
use crate::frontier::Frontier;
use crate::pg::backend::spi::{self, Row};
use crate::pg::relation::{Relation, invalidation};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub reader: Relation,
    pub log: logs::Entry,
    pub columns: Vec<String>,
    /// `None` once the reader has given up its place.
    pub frontier: Option<Frontier>,
    pub needs_every_change: bool,
    /// Why the log is of no use to the reader until it subscribes again.
    pub outdated: Option<String>,
}

/// Neither waits nor takes part in serializability.
pub fn all() -> Result<Vec<Relation>> {
    spi::scan(table("readers")?, |row| row.get("reader"))
}

fn visible_frontier(reader: Relation) -> Result<Option<Frontier>> {
    let text = rows_with("readers", ("reader", &reader), |row| row.get::<Option<String>>("frontier"))?.pop().flatten();
    text.map(|text| text.parse()).transpose()
}

fn subscriptions_with(key: ColumnValue) -> Result<Vec<Subscription>> {
    let found = rows_with("subscriptions", key, |row| {
        let (reader, id) = (row.get("reader")?, row.get("log")?);
        let Some(source) = rows_with("logs", ("id", &id), |log| log.get("source"))?.pop() else { return Ok(None) };
        let log = logs::Entry { id, source };
        Ok(Some(Subscription {
            reader,
            log,
            columns: row.get("columns")?,
            frontier: visible_frontier(reader)?,
            needs_every_change: row.get("needs_every_change")?,
            outdated: row.get("outdated")?,
        }))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// In the order of their sources' OIDs.
pub fn subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    latest(|| visible_subscriptions_of(reader))
}

/// As the active snapshot sees them.
pub fn visible_subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    let mut subscriptions = subscriptions_with(("reader", &reader))?;
    subscriptions.sort_by_key(|it| it.log.source);
    Ok(subscriptions)
}

/// The id in the batches that are for this stream or history alone.
pub fn address(reader: Relation) -> Result<i32> {
    definitions::find(reader)?.map_or_else(|| streams::get(reader).map(|it| it.id), |it| Ok(it.id))
}

/// About how many rows the sources have together.
pub fn source_rows(subscriptions: &[Subscription]) -> f64 {
    subscriptions.iter().map(|it| it.log.source.estimated_rows()).sum()
}

pub fn subscriptions_to(log: i32) -> Result<Vec<Subscription>> {
    latest(|| subscriptions_with(("log", &log)))
}

pub fn subscribe(reader: Relation, log: i32, columns: Vec<String>) -> Result<()> {
    update(
        "INSERT INTO freshet.subscriptions VALUES ($1, $2, $3)
         ON CONFLICT (reader, log) DO UPDATE SET columns = $3, outdated = NULL",
        &[&reader, &log, &columns],
    )
}

/// For when the source's columns have changed.
pub fn set_columns(reader: Relation, log: i32, mut columns: Vec<String>) -> Result<()> {
    columns.sort();
    update("UPDATE freshet.subscriptions SET columns = $3 WHERE (reader, log) = ($1, $2)", &[&reader, &log, &columns])
}

/// Makes a dynamic table's next refresh full, and a stream stale. The first reason stays.
pub fn outdate(reader: Relation, log: i32, reason: &str) -> Result<()> {
    invalidation::invalidate(definitions::relation()?);
    update(
        "UPDATE freshet.subscriptions SET outdated = coalesce(outdated, $3) WHERE (reader, log) = ($1, $2)",
        &[&reader, &log, &reason.to_string()],
    )
}

/// Notes that the source has rows which older snapshots do not see as the log has them.
pub fn note_reshaped(log: i32) -> Result<()> {
    update("UPDATE freshet.subscriptions SET columns = columns WHERE log = $1 AND NOT needs_every_change", &[&log])
}

/// Whether a subscription of the reader has changed since the active snapshot was taken.
pub fn is_reshaped_since(reader: Relation) -> Result<bool> {
    const PLACES: &str = "SELECT ctid::text FROM freshet.subscriptions WHERE reader = $1 AND NOT needs_every_change";
    let place = |row: &Row| row.get::<String>("ctid");
    let seen = super::query_visible(PLACES, &[&reader], place)?;
    Ok(!query(PLACES, &[&reader], place)?.iter().all(|it| seen.contains(it)))
}

/// Notes that the reader cannot make up for a gap by reading its sources again.
pub fn need_every_change(reader: Relation) -> Result<()> {
    update("UPDATE freshet.subscriptions SET needs_every_change = true WHERE reader = $1", &[&reader])
}

/// Safe on the write path. Such a subscription changes only while its source is locked against `TRUNCATE`.
pub fn any_needs_every_change(log: i32) -> Result<bool> {
    let needs = |row: &Row| Ok(row.get::<i32>("log")? == log && row.get("needs_every_change")?);
    Ok(spi::scan(table("subscriptions")?, needs)?.contains(&true))
}

/// Whether a reader cannot, or must not, be spared many rows by a gap. Safe on the write path.
pub fn any_insists_on_rows(log: i32) -> Result<bool> {
    let incremental = definitions::incremental_only()?;
    let insists = |row: &Row| Ok(row.get::<i32>("log")? == log && incremental.contains(&row.get("reader")?));
    Ok(any_needs_every_change(log)? || spi::scan(table("subscriptions")?, insists)?.contains(&true))
}

pub fn unsubscribe(reader: Relation, log: i32) -> Result<()> {
    update("DELETE FROM freshet.subscriptions WHERE reader = $1 AND log = $2", &[&reader, &log])
}

pub fn frontier(reader: Relation) -> Result<Option<Frontier>> {
    latest(|| visible_frontier(reader))
}

/// Needs the reader's refresh lock, or one that keeps its refreshes out.
pub fn set_frontier(reader: Relation, frontier: Option<&Frontier>) -> Result<()> {
    let (readers, text) = (table("readers")?, frontier.map(Frontier::to_string));
    let fields: [ColumnValue; _] = [("reader", &reader), ("frontier", &text)];
    latest(|| if by_key::update(readers, fields[0], &fields)? { Ok(()) } else { by_key::insert(readers, &fields) })
}

pub fn delete(reader: Relation) -> Result<()> {
    update("DELETE FROM freshet.readers WHERE reader = $1", &[&reader])
}
