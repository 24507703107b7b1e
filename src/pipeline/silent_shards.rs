//! What a worker does for `scheduler/lookout.rs`: it looks for a shard that gives no answer.

use crate::catalog::{definitions, links};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::worker;
use crate::refresh::as_owner;
use crate::shards::{self, engine};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct SilentShard {
    /// A table that reads the shard.
    pub table: Relation,
    pub server: String,
}

/// Any other error says nothing about the running refresh, which is left to meet it or not.
pub fn find_silent_shard(tables: &[Relation]) -> Option<SilentShard> {
    tables.iter().find_map(|&table| {
        let error = worker::transaction(|| ask_shards(table)).err()?;
        Some(SilentShard { table, server: shards::silent_server(&error)?.into() })
    })
}

fn ask_shards(table: Relation) -> Result<()> {
    worker::report(&format!("ask whether the shards of {table} still answer"));
    let links = links::of(table)?;
    let ask_each = || links.iter().try_for_each(|link| engine::installed_version(&link.into()).map(drop));
    as_owner(&definitions::get(table)?, ask_each)
}
