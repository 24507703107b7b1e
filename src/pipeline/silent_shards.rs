//! What a worker does for `scheduler/lookout.rs`: it looks for a shard that gives no answer.

use crate::catalog::links::{self, Engine};
use crate::catalog::{self, definitions, dependencies, foreign_servers};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::{transaction, worker};
use crate::refresh::as_owner;
use crate::shards;
use crate::shards::engine::{self, Address};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct SilentShard {
    /// A table that reads the shard.
    pub table: Relation,
    pub server: String,
}

/// The other servers that the table reads. Links do not tell them all: a table that runs its whole query has none, and
/// the link to a shard that was just attached commits only with the refresh.
pub fn servers_read_by(table: Relation) -> Result<BTreeMap<String, Engine>> {
    let mut servers: BTreeMap<_, _> = links::of(table)?.into_iter().map(|link| (link.server, link.engine)).collect();
    let parts = dependencies::sources_of(table)?.into_iter().flat_map(Relation::tree);
    let foreign: Vec<Relation> = parts.filter(|part| part.is_foreign()).collect();
    if !foreign.is_empty() {
        servers.extend(foreign_servers::of(&foreign)?.into_iter().map(|server| (server, Engine::PostgresFdw)));
    }
    Ok(servers)
}

/// Fails a scheduled refresh that would most likely only keep this worker waiting.
pub(super) fn refuse_if_lately_silent(table: Relation) -> Result<()> {
    for server in shards::lately_silent() {
        if servers_read_by(table)?.contains_key(&server) {
            return Err(shards::failure_of(&server, "08006", "it did not answer a moment ago".into()));
        }
    }
    Ok(())
}

/// Any other error says nothing about the running refresh, which is left to meet it or not.
pub fn find_silent_shard(tables: &[Relation]) -> Option<SilentShard> {
    for &table in tables {
        for (server, engine) in worker::transaction(|| servers_read_by(table)).unwrap_or_default() {
            let answer = shards::promptly(|| worker::transaction(|| ask(table, &server, engine)));
            if answer.is_err_and(|error| shards::silent_server(&error).is_some()) {
                return Some(SilentShard { table, server });
            }
        }
    }
    None
}

fn ask(table: Relation, server: &str, engine: Engine) -> Result<()> {
    worker::report(&format!("ask whether the shards of {table} still answer"));
    as_owner(&definitions::get(table)?, || {
        if let Some(link) = links::of(table)?.iter().find(|link| link.server == server) {
            match engine::installed_version(&link.into()) {
                // `DROP SERVER` waits for the running refresh, and has locked the link.
                Err(cause) if cause.is_about_locks() => {}
                answer => return answer.map(drop),
            }
        }
        transaction::dry_run(|| {
            let address = Address { id: catalog::next_id()?, engine, server: server.into() };
            engine::open(&address)?;
            engine::installed_version(&address).map(drop)
        })
    })
}
