//! On a hub: the *claims*. A claim says that a shard may keep fragments under a key, which only one role can reach.
//!
//! A claim is committed before the shard hears of it. So it outlives a table that is dropped, and one whose creation
//! never commits. A claim that no link has is *loose*, and the releaser has its shard drop the fragments.

use super::installation::table;
use super::links::Engine;
use super::statements::{query, update};
use crate::error::Result;
use crate::options::Choice;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi::{self, Row};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct NewClaim {
    pub id: i32,
    pub engine: String,
    pub server: String,
    /// A quoted name.
    pub role: String,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    pub id: i32,
    pub engine: Engine,
    pub server: String,
    /// `None` if the role, or the foreign server, is gone.
    pub role: Option<Role>,
}

/// Does nothing for a claim that is there.
pub fn add(claim: &NewClaim) -> Result<()> {
    update(
        "INSERT INTO freshet.claims SELECT $1, $2, $3, $4 WHERE NOT EXISTS (SELECT FROM freshet.claims WHERE id = $1)",
        &[&claim.id, &claim.engine, &claim.server, &claim.role],
    )
}

/// Whether the claim is there, and of no other role. A role that was renamed is not told from this one.
pub fn is_of(id: i32, role: Role) -> Result<bool> {
    let sql = "SELECT FROM freshet.claims WHERE id = $1 AND coalesce(to_regrole(role)::bigint, $2) = $2";
    Ok(!query(sql, &[&id, &i64::from(role.id())], |_| Ok(()))?.is_empty())
}

/// For a claim that is about to become loose. The server may have been renamed since the claim was made.
pub fn set_server(id: i32, server: &String) -> Result<()> {
    update("UPDATE freshet.claims SET server = $2 WHERE id = $1 AND server <> $2", &[&id, server])
}

pub fn loose() -> Result<Vec<Claim>> {
    let sql = "SELECT id, engine, server,
                   CASE WHEN engine <> 'postgres_fdw' OR server IN (SELECT srvname FROM pg_foreign_server)
                   THEN to_regrole(role)::bigint END AS role
               FROM freshet.claims c WHERE NOT EXISTS (SELECT FROM freshet.links WHERE claim = c.id) ORDER BY id";
    query(sql, &[], claim)
}

/// The claims on some servers.
pub struct Selection {
    /// The names of foreign servers, or `None` for every shard.
    pub servers: Option<Vec<String>>,
    /// Whether to include those that a link has, on the servers that the current role may drop.
    pub includes_linked: bool,
}

/// Leaves out the claims that the releaser has tried in vain.
pub fn selected(selection: &Selection) -> Result<Vec<Claim>> {
    let sql = "SELECT c.id, c.engine, present.server, to_regrole(c.role)::bigint AS role
               FROM freshet.claims c LEFT JOIN freshet.named_links l ON l.claim = c.id
               CROSS JOIN coalesce(l.present_name, c.server) AS present (server)
               LEFT JOIN pg_foreign_server s ON s.srvname::text = present.server COLLATE \"default\"
               WHERE c.failing_since IS NULL AND ($1 IS NULL OR s.srvname = ANY ($1))
                 AND (l.id IS NULL OR $2 AND ($1 IS NULL OR pg_has_role($3::oid, s.srvowner, 'USAGE')))";
    query(sql, &[&selection.servers, &selection.includes_linked, &i64::from(Role::current().id())], claim)
}

fn claim(row: &Row) -> Result<Claim> {
    Ok(Claim {
        id: row.get("id")?,
        engine: Engine::parse(&row.get::<String>("engine")?)?,
        server: row.get("server")?,
        role: row.get::<Option<i64>>("role")?.map(|oid| Role((oid as u32).into())),
    })
}

/// The ids of the loose claims. A writer may call this, since it neither waits nor takes a predicate lock.
pub fn loose_ids() -> Result<Vec<i32>> {
    let mut ids: Vec<i32> = spi::scan(table("claims")?, |row| row.get("id"))?;
    if !ids.is_empty() {
        let linked: Vec<Option<i32>> = spi::scan(table("links")?, |row| row.get("claim"))?;
        ids.retain(|&id| !linked.contains(&Some(id)));
    }
    Ok(ids)
}

pub fn note_failure(id: i32) -> Result<()> {
    update("UPDATE freshet.claims SET failing_since = now() WHERE id = $1 AND failing_since IS NULL", &[&id])
}

pub fn delete(id: i32) -> Result<()> {
    update("DELETE FROM freshet.claims WHERE id = $1", &[&id])
}

/// What a shard calls the claim. A dump that is restored elsewhere has the same claims, but other keys.
pub fn key(id: i32) -> Result<String> {
    let sql = "SELECT concat_ws('/', system_identifier, d.oid, $1) AS key
               FROM pg_control_system(), pg_database d WHERE datname = current_database()";
    Ok(query(sql, &[&id], |row| row.get("key"))?.pop().unwrap_or_default())
}
