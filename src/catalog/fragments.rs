//! On a shard: the fragments that it keeps for hubs, each a hidden table, and their marks.

use super::installation::table;
use super::statements::{query, update};
use super::{pages, row_security, version};
use crate::error::Result;
use crate::frontier::Frontier;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi::{self, Row};
use crate::pg::relation::Relation;
use std::time::Duration;

#[derive(Clone, PartialEq)]
pub struct KeptFragment {
    pub table: Relation,
    /// An empty composite type, which stands for the hub as a reader of the table's log.
    pub anchor: Relation,
    pub number: i32,
    /// The mark that the hub has last asked for. Its frontier is that of the anchor.
    pub asked_mark: Option<String>,
    /// The mark that the hub was last given, with its frontier.
    pub given: Option<(String, Frontier)>,
}

impl KeptFragment {
    pub fn add(&self, key: &String) -> Result<()> {
        update(
            "INSERT INTO freshet.fragments (name, anchor, key, number) VALUES ($1, $2, $3, $4)",
            &[&self.table, &self.anchor, key, &self.number],
        )?;
        row_security::follow(self.table)
    }

    pub fn save_marks(&self) -> Result<()> {
        let (mark, frontier) = self.given.clone().map(|(mark, frontier)| (mark, frontier.to_string())).unzip();
        update(
            "UPDATE freshet.fragments SET (asked_mark, given_mark, given_frontier) = ($2, $3, $4) WHERE name = $1",
            &[&self.table, &self.asked_mark, &mark, &frontier],
        )
    }

    /// Notes for whom the fragment is, and after how long without a pull it counts as abandoned. The time of a pull is
    /// written only now and then, so that an idle fragment costs almost no WAL.
    pub fn note_pull(&self, reader: &String, patience: Duration) -> Result<()> {
        pages::forget(self.table)?;
        update(
            "UPDATE freshet.fragments SET (reader, patience, pulled_at) = ($2, $3, clock_timestamp())
             WHERE name = $1 AND (pulled_at > clock_timestamp() - $3 / 4 AND (reader, patience) = ($2, $3)) IS NOT TRUE",
            &[&self.table, reader, &patience],
        )
    }
}

fn fragment(row: &Row) -> Result<KeptFragment> {
    let frontier = row.get::<Option<String>>("given_frontier")?.map(|text| text.parse()).transpose()?;
    Ok(KeptFragment {
        table: row.get("name")?,
        anchor: row.get("anchor")?,
        number: row.get("number")?,
        asked_mark: row.get("asked_mark")?,
        given: row.get::<Option<String>>("given_mark")?.zip(frontier),
    })
}

/// Whether this database keeps any. A writer may call this, since it neither waits nor takes a predicate lock.
pub fn any() -> Result<bool> {
    Ok(!spi::scan(table("fragments")?, |_| Ok(()))?.is_empty())
}

/// The role's own fragments under this key.
pub fn of(key: &String, owner: Role) -> Result<Vec<KeptFragment>> {
    query(
        "SELECT f.* FROM freshet.fragments f JOIN pg_class c ON c.oid = f.name
         WHERE key = $1 AND relowner = $2::oid ORDER BY f.name",
        &[key, &i64::from(owner.id())],
        fragment,
    )
}

/// Those of the tables that are fragments.
pub fn among(tables: &Vec<Relation>) -> Result<Vec<Relation>> {
    // A catalog that awaits its update has no fragments.
    if version::check().is_err() {
        return Ok(Vec::new());
    }
    query("SELECT name FROM freshet.fragments WHERE name = ANY ($1)", &[tables], |row| row.get("name"))
}

/// For any table that freshet forgets. Gives the anchor, if the table was a fragment.
pub fn delete(table: Relation) -> Result<Option<Relation>> {
    // A catalog that awaits its update has no fragments.
    if version::check().is_err() {
        return Ok(None);
    }
    pages::forget(table)?;
    let sql = "DELETE FROM freshet.fragments WHERE name = $1 RETURNING anchor";
    Ok(query(sql, &[&table], |row| row.get("anchor"))?.pop())
}

pub fn new_mark() -> Result<String> {
    Ok(query("SELECT gen_random_uuid()::text AS mark", &[], |row| row.get("mark"))?.pop().unwrap_or_default())
}
