//! Who reads which columns of which log, and how far each has come. A reader has one frontier for all its logs.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::statements::{latest, query, query_visible, row_with, rows_with, update};
use super::{definitions, logs, streams};
use crate::error::Result;
use crate::frontier::Frontier;
use crate::pg::backend::spi::{self, Row};
use crate::pg::relation::{Relation, invalidation};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub reader: Relation,
    pub log: logs::Entry,
    pub columns: Vec<String>,
    /// `None` once the reader has fallen so far behind that its pending changes were discarded.
    pub frontier: Option<Frontier>,
    pub needs_every_change: bool,
    /// Why the log is of no use to the reader until it subscribes again.
    pub outdated: Option<String>,
}

/// The one reason for being outdated after which the log still has every pending change.
pub const WIDENED: &str = "a column that it reads has got a wider type";

impl Subscription {
    /// Why the log lacks some of the reader's pending changes, if DDL has said so.
    pub fn loss(&self) -> Option<&String> {
        self.outdated.as_ref().filter(|reason| *reason != WIDENED)
    }
}

/// All readers. This neither waits nor takes a predicate lock.
pub fn all() -> Result<Vec<Relation>> {
    spi::scan(table("readers")?, |row| row.get("reader"))
}

/// The reader's frontier as the active snapshot sees it.
pub fn visible_frontier(reader: Relation) -> Result<Option<Frontier>> {
    let found: Option<Option<String>> = row_with("readers", ("reader", &reader), |row| row.get("frontier"))?;
    let Some(text) = found.flatten() else { return Ok(None) };
    Ok(Some(text.parse()?))
}

/// `None` for a subscription whose log has no source just now.
fn subscription(row: &Row) -> Result<Option<Subscription>> {
    let reader = row.get("reader")?;
    let id = row.get("log")?;
    let Some(source) = row_with("logs", ("id", &id), |log| log.get("source"))? else { return Ok(None) };
    Ok(Some(Subscription {
        reader,
        log: logs::Entry { id, source },
        columns: row.get("columns")?,
        frontier: visible_frontier(reader)?,
        needs_every_change: row.get("needs_every_change")?,
        outdated: row.get("outdated")?,
    }))
}

fn subscriptions_with(key: ColumnValue) -> Result<Vec<Subscription>> {
    Ok(rows_with("subscriptions", key, subscription)?.into_iter().flatten().collect())
}

/// The reader's subscriptions, in the order of their sources' OIDs.
pub fn subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    latest(|| visible_subscriptions_of(reader))
}

/// The reader's subscriptions as the active snapshot sees them.
pub fn visible_subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    let mut subscriptions = subscriptions_with(("reader", &reader))?;
    subscriptions.sort_by_key(|subscription| subscription.log.source);
    Ok(subscriptions)
}

/// The subscriptions of all readers.
pub fn all_subscriptions() -> Result<Vec<Subscription>> {
    let sql = "SELECT s.*, source, frontier
               FROM freshet.subscriptions s JOIN freshet.logs ON id = log LEFT JOIN freshet.readers USING (reader)";
    query(sql, &[], |row| {
        Ok(Subscription {
            reader: row.get("reader")?,
            log: logs::Entry { id: row.get("log")?, source: row.get("source")? },
            columns: row.get("columns")?,
            frontier: row.get::<Option<String>>("frontier")?.map(|text| text.parse()).transpose()?,
            needs_every_change: row.get("needs_every_change")?,
            outdated: row.get("outdated")?,
        })
    })
}

/// The id in the batches that are for this stream or history alone.
pub fn address(reader: Relation) -> Result<i32> {
    match definitions::find(reader)? {
        Some(definition) => Ok(definition.id),
        None => Ok(streams::get(reader)?.id),
    }
}

/// About how many rows the sources have together.
pub fn source_rows(subscriptions: &[Subscription]) -> f64 {
    subscriptions.iter().map(|subscription| subscription.log.source.estimated_rows()).sum()
}

pub fn subscriptions_to(log: i32) -> Result<Vec<Subscription>> {
    latest(|| subscriptions_with(("log", &log)))
}

/// The cost does not grow with the number of readers.
pub fn has_reader(log: i32) -> Result<bool> {
    let mut found = false;
    latest(|| {
        by_key::each(table("subscriptions")?, ("log", &log), |_| {
            found = true;
            Ok(false)
        })
    })?;
    Ok(found)
}

/// The log of each subscription. A writer may call this, since it neither waits nor takes a predicate lock.
pub fn all_logs() -> Result<Vec<i32>> {
    spi::scan(table("subscriptions")?, |row| row.get("log"))
}

/// Those of these columns that no reader of the log needs. The search stops once each has a reader.
pub fn unneeded(log: i32, mut columns: Vec<String>) -> Result<Vec<String>> {
    latest(|| {
        by_key::each(table("subscriptions")?, ("log", &log), |row| {
            let needed: Vec<String> = row.get("columns")?;
            columns.retain(|column| !needed.contains(column));
            Ok(!columns.is_empty())
        })
    })?;
    Ok(columns)
}

pub fn subscribe(reader: Relation, log: i32, columns: Vec<String>) -> Result<()> {
    update(
        "INSERT INTO freshet.subscriptions VALUES ($1, $2, $3)
         ON CONFLICT (reader, log) DO UPDATE SET columns = $3, outdated = NULL",
        &[&reader, &log, &columns],
    )
}

/// Records the columns that the reader needs after the source's columns have changed.
pub fn set_columns(reader: Relation, log: i32, mut columns: Vec<String>) -> Result<()> {
    columns.sort();
    update("UPDATE freshet.subscriptions SET columns = $3 WHERE (reader, log) = ($1, $2)", &[&reader, &log, &columns])
}

/// Makes a dynamic table's next refresh full, and a stream stale. The first reason stays, unless it is [`WIDENED`].
pub fn outdate(reader: Relation, log: i32, reason: &str) -> Result<()> {
    invalidation::invalidate(definitions::relation()?);
    update(
        "UPDATE freshet.subscriptions SET outdated = coalesce(nullif(outdated, $4), $3) WHERE (reader, log) = ($1, $2)",
        &[&reader, &log, &reason.to_string(), &WIDENED.to_string()],
    )
}

/// Notes that older snapshots do not see the source's rows as the log has them. The update changes no value. It gives
/// each subscription a new row version, which [`is_reshaped_since`] notices.
pub fn note_reshaped(log: i32) -> Result<()> {
    update("UPDATE freshet.subscriptions SET columns = columns WHERE log = $1 AND NOT needs_every_change", &[&log])
}

/// Whether a subscription of the reader has changed since the active snapshot was taken.
pub fn is_reshaped_since(reader: Relation) -> Result<bool> {
    let sql = "SELECT ctid::text FROM freshet.subscriptions WHERE reader = $1 AND NOT needs_every_change";
    let read_tid = |row: &Row| row.get::<String>("ctid");
    let visible = query_visible(sql, &[&reader], read_tid)?;
    let newest = query(sql, &[&reader], read_tid)?;
    Ok(newest.iter().any(|tid| !visible.contains(tid)))
}

/// Notes that the reader cannot make up for a gap by reading its sources again.
pub fn need_every_change(reader: Relation) -> Result<()> {
    update("UPDATE freshet.subscriptions SET needs_every_change = true WHERE reader = $1", &[&reader])
}

/// Whether a stream or a history reads the log. A writer may call this without a snapshot, because such a subscription
/// changes only while its source is locked against `TRUNCATE`.
pub fn any_needs_every_change(log: i32) -> Result<bool> {
    let needs = |row: &Row| Ok(row.get::<i32>("log")? == log && row.get("needs_every_change")?);
    Ok(spi::scan(table("subscriptions")?, needs)?.contains(&true))
}

/// Whether a reader needs the rows of a large change, so that a gap cannot stand for them. A writer may call this.
pub fn any_insists_on_rows(log: i32) -> Result<bool> {
    let insisting = definitions::insisting_on_rows()?;
    let insists = |row: &Row| Ok(row.get::<i32>("log")? == log && insisting.contains(&row.get("reader")?));
    Ok(any_needs_every_change(log)? || spi::scan(table("subscriptions")?, insists)?.contains(&true))
}

/// Whether a stream, a history or a table with immutable rows reads the log. Recomputing would not make up for it.
pub fn any_follows_commits(log: i32) -> Result<bool> {
    let sql = "SELECT FROM freshet.subscriptions LEFT JOIN freshet.definitions ON name = reader
               WHERE log = $1 AND (needs_every_change OR immutable_where IS NOT NULL)";
    Ok(!query(sql, &[&log], |_| Ok(()))?.is_empty())
}

pub fn unsubscribe(reader: Relation, log: i32) -> Result<()> {
    update("DELETE FROM freshet.subscriptions WHERE reader = $1 AND log = $2", &[&reader, &log])
}

pub fn frontier(reader: Relation) -> Result<Option<Frontier>> {
    latest(|| visible_frontier(reader))
}

/// The caller holds the reader's refresh lock, or a lock that keeps its refreshes out.
pub fn set_frontier(reader: Relation, frontier: Option<&Frontier>) -> Result<()> {
    let readers = table("readers")?;
    let text = frontier.map(Frontier::to_string);
    let key: ColumnValue = ("reader", &reader);
    let fields: [ColumnValue; _] = [key, ("frontier", &text)];
    latest(|| {
        let was_there = by_key::update(readers, key, &fields)?;
        if was_there { Ok(()) } else { by_key::insert(readers, &fields) }
    })
}

pub fn delete(reader: Relation) -> Result<()> {
    update("DELETE FROM freshet.readers WHERE reader = $1", &[&reader])
}
