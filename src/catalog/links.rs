//! On a hub: a *link* for each table and each server that it reads. A row changes only under the table's refresh lock.

use super::ids::next_id;
use super::statements::{query, update};
use super::version;
use crate::error::Result;
use crate::options::{Choice, choice};
use crate::pg::backend::spi::Row;
use crate::pg::relation::{Relation, invalidation};
use serde::{Deserialize, Serialize};

choice!(
    #[derive(Serialize, Deserialize)]
    Engine for "engine" { PostgresFdw = "postgres_fdw", Citus = "citus" }
);

#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub id: i32,
    pub table: Relation,
    pub engine: Engine,
    /// The name of a foreign server, or the host and the port of a node of Citus.
    pub server: String,
    pub finding: Finding,
    /// Whether the last pull has found a row outside the bounds of its partition.
    pub has_strays: bool,
    /// The claim under which the shard keeps the table's fragments, once it may have any.
    pub claim: Option<i32>,
    /// For each fragment, the mark up to which the copy has the shard's rows. It is empty if the copy has none of them.
    pub marks: Vec<String>,
    pub rows_received: i64,
    /// Why the shard computes one of its fragments anew for each pull.
    pub full_reason: Option<String>,
}

/// What the last survey has found out about a shard.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Finding {
    /// Why it can keep no fragment, as the end of a sentence whose subject is the shard.
    pub obstacle: Option<String>,
    /// Whether it sorts, converts or encodes text otherwise than the hub.
    pub has_other_locale: bool,
}

impl Link {
    /// Why the table's refreshes are full, if that is because this shard can keep no fragment.
    pub fn obstacle(&self) -> Option<String> {
        Some(format!("shard {} {}", self.server, self.finding.obstacle.as_deref()?))
    }

    pub fn mark(&self, fragment: usize) -> Option<&String> {
        self.marks.get(fragment).filter(|mark| !mark.is_empty())
    }

    /// Stores the link, unless it is the same as `before`.
    pub fn save(&self, before: &Self) -> Result<()> {
        if self == before {
            return Ok(());
        }
        if self.finding != before.finding {
            // The table's plan depends on it.
            invalidation::invalidate_at_once(self.table);
        }
        update(
            "UPDATE freshet.links SET (obstacle, has_other_locale, has_strays, claim, marks, rows_received, full_reason)
                 = ($2, $3, $4, $5, $6, $7, $8)
             WHERE id = $1",
            &[
                &self.id, &self.finding.obstacle, &self.finding.has_other_locale, &self.has_strays, &self.claim,
                &self.marks, &self.rows_received, &self.full_reason,
            ],
        )
    }

    pub fn delete(&self) -> Result<()> {
        update("DELETE FROM freshet.links WHERE id = $1", &[&self.id])
    }
}

fn link(row: &Row) -> Result<Link> {
    Ok(Link {
        id: row.get("id")?,
        table: row.get("name")?,
        engine: Engine::parse(&row.get::<String>("engine")?)?,
        server: row.get("present_name")?,
        finding: Finding { obstacle: row.get("obstacle")?, has_other_locale: row.get("has_other_locale")? },
        has_strays: row.get("has_strays")?,
        claim: row.get("claim")?,
        marks: row.get("marks")?,
        rows_received: row.get("rows_received")?,
        full_reason: row.get("full_reason")?,
    })
}

/// The table's links, in the order of their servers' names.
pub fn of(table: Relation) -> Result<Vec<Link>> {
    // A catalog that awaits its update has no links.
    if version::check().is_err() {
        return Ok(Vec::new());
    }
    query("SELECT * FROM freshet.named_links WHERE name = $1 ORDER BY present_name", &[&table], link)
}

pub fn add(table: Relation, engine: Engine, server: &String) -> Result<()> {
    update(
        "INSERT INTO freshet.links (id, name, engine, server) VALUES ($1, $2, $3, $4)",
        &[&next_id()?, &table, &engine.word().to_string(), server],
    )
}
