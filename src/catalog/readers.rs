//! Who reads which columns of which log, and how far each has come. A reader has one frontier for all its logs.

use super::{logs, query, table, update};
use crate::base::error::Result;
use crate::base::frontier::Frontier;
use crate::pg::relation::Relation;
use crate::pg::spi::{self, Row};

#[derive(Clone, Debug)]
pub struct Subscription {
    pub reader: Relation,
    pub log: logs::Entry,
    pub columns: Vec<String>,
    /// `None` once the reader has given up its place.
    pub frontier: Option<Frontier>,
}

fn read_frontier(row: &Row) -> Result<Option<Frontier>> {
    row.get::<Option<String>>("frontier")?.map(|text| text.parse()).transpose()
}

fn subscription(row: &Row) -> Result<Subscription> {
    let log = logs::Entry { id: row.get("log")?, source: row.get("source")? };
    Ok(Subscription { reader: row.get("reader")?, log, columns: row.get("columns")?, frontier: read_frontier(row)? })
}

const OF_READER: &str =
    "SELECT * FROM freshet.subscriptions JOIN freshet.logs ON id = log LEFT JOIN freshet.readers USING (reader)
    WHERE reader = $1 ORDER BY source";

/// In the order of their sources' OIDs.
pub fn subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    query(OF_READER, &[&reader], subscription)
}

/// As the active snapshot sees them.
pub fn visible_subscriptions_of(reader: Relation) -> Result<Vec<Subscription>> {
    super::query_visible(OF_READER, &[&reader], subscription)
}

pub fn subscriptions_to(log: i32) -> Result<Vec<Subscription>> {
    query(
        "SELECT * FROM freshet.subscriptions JOIN freshet.logs ON id = log LEFT JOIN freshet.readers USING (reader)
         WHERE log = $1",
        &[&log],
        subscription,
    )
}

pub fn subscribe(reader: Relation, log: i32, columns: Vec<String>) -> Result<()> {
    update(
        "INSERT INTO freshet.subscriptions VALUES ($1, $2, $3) ON CONFLICT (reader, log) DO UPDATE SET columns = $3",
        &[&reader, &log, &columns],
    )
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

pub fn unsubscribe(reader: Relation, log: i32) -> Result<()> {
    update("DELETE FROM freshet.subscriptions WHERE reader = $1 AND log = $2", &[&reader, &log])
}

pub fn frontier(reader: Relation) -> Result<Option<Frontier>> {
    Ok(query("SELECT frontier FROM freshet.readers WHERE reader = $1", &[&reader], read_frontier)?.pop().flatten())
}

pub fn set_frontier(reader: Relation, frontier: Option<&Frontier>) -> Result<()> {
    update(
        "INSERT INTO freshet.readers VALUES ($1, $2) ON CONFLICT (reader) DO UPDATE SET frontier = $2",
        &[&reader, &frontier.map(Frontier::to_string)],
    )
}

pub fn delete(reader: Relation) -> Result<()> {
    update("DELETE FROM freshet.readers WHERE reader = $1", &[&reader])
}
