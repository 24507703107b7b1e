//! Reaches a shard through two foreign tables of freshet's own.
//!
//! `freshet.probe_ID` is the shard's `pg_extension`. `freshet.link_ID` is the shard's view `freshet.hub_line`. An insert
//! into that view leaves a request in the shard's transaction, and the next scan of it does the work. postgres_fdw
//! starts the scans of a `UNION ALL` together, so the shards work at once.
//!
//! The shard's transaction is the one in which this transaction's other queries read that server. It lasts as long as
//! the hub's, and commits just before it.

use super::address::Address;
use crate::catalog;
use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::sql::{QualifiedName, Sql, sql};
use std::cell::Cell;

thread_local! {
    static IS_SENDING: Cell<bool> = const { Cell::new(false) };
}

struct Sending;

impl Sending {
    fn start() -> Self {
        IS_SENDING.set(true);
        Self
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        IS_SENDING.set(false);
    }
}

fn link_table(id: i32) -> QualifiedName {
    QualifiedName::internal(format!("link_{id}"))
}

fn probe_table(id: i32) -> QualifiedName {
    QualifiedName::internal(format!("probe_{id}"))
}

/// postgres_fdw takes the user mapping of the role whose rights it checks, so the table's owner needs rights on both
/// tables. Every role has them, so that they stand in the way of no `DROP ROLE`. [`check_sender`] guards the requests.
pub fn open(address: &Address) -> Result<()> {
    let [link, probe] = [link_table(address.id), probe_table(address.id)];
    if Relation::find(&link).is_some() && Relation::find(&probe).is_some() {
        return Ok(());
    }
    close(address.id)?;
    catalog::execute(&sql!(
        "CREATE FOREIGN TABLE {probe} (extname text, extversion text) SERVER {server}
             OPTIONS (schema_name 'pg_catalog', table_name 'pg_extension', use_remote_estimate 'false', updatable 'false');
         CREATE FOREIGN TABLE {link} (fragment integer, weight integer, data text) SERVER {server}
             OPTIONS (schema_name 'freshet', table_name 'hub_line', use_remote_estimate 'false', updatable 'true',
                      async_capable 'true', fetch_size '10000', batch_size '1');
         CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON {link} EXECUTE FUNCTION freshet.guard_link();
         ALTER FOREIGN TABLE {link} ENABLE ALWAYS TRIGGER guard;
         GRANT SELECT ON {probe} TO PUBLIC;
         GRANT SELECT, INSERT ON {link} TO PUBLIC",
        probe,
        link,
        server = Sql::name(&address.server)
    ))
}

pub fn close(id: i32) -> Result<()> {
    drop_tables([link_table(id), probe_table(id)].iter().filter_map(Relation::find))
}

/// For before `DROP EXTENSION`.
pub fn close_all() -> Result<()> {
    drop_tables(own_tables(None)?)
}

/// For before `DROP SERVER`, which freshet's tables must not hold up. If the command fails, they come back.
pub fn close_those_to(servers: Vec<String>) -> Result<()> {
    drop_tables(own_tables(Some(servers))?)
}

/// Only those on servers that the current role may drop.
fn own_tables(servers: Option<Vec<String>>) -> Result<Vec<Relation>> {
    let role = i64::from(Role::current().id());
    catalog::query(
        "SELECT c.oid::regclass AS name
         FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid JOIN pg_foreign_server s ON s.oid = ftserver
         WHERE relnamespace = 'freshet'::regnamespace AND relname ~ '^(link|probe)_[0-9]+$'
             AND ($1 IS NULL OR srvname = ANY ($1) AND pg_has_role($2::oid, srvowner, 'USAGE'))",
        &[&servers, &role],
        |row| row.get("name"),
    )
}

fn drop_tables(tables: impl IntoIterator<Item = Relation>) -> Result<()> {
    for table in tables {
        catalog::execute(&sql!("DROP FOREIGN TABLE {name}", name = table.name()?))?;
    }
    Ok(())
}

pub fn version_query(address: &Address) -> Sql {
    sql!("SELECT extversion FROM {probe} WHERE extname = 'freshet'", probe = probe_table(address.id))
}

pub fn greeting_query(address: &Address) -> Sql {
    sql!("SELECT data FROM {link}", link = link_table(address.id))
}

pub fn send(address: &Address, request: &str) -> Result<()> {
    let statement = sql!(
        "INSERT INTO {link} (data) VALUES ({request})",
        link = link_table(address.id),
        request = Sql::literal(request)
    );
    let _sending = Sending::start();
    spi::execute(&statement)
}

/// A request has SQL that the shard runs as the mapped role. The role on the hub may be meant to have only the foreign
/// tables that it was granted, so nobody but freshet may send one.
pub fn check_sender(link: Relation) -> Result<()> {
    if IS_SENDING.get() { Ok(()) } else { Err(Error::InternalWrite(link.described())) }
}

/// The answer to the request that was sent.
pub fn answer_query(address: &Address) -> Sql {
    sql!("SELECT {id} AS link, fragment, weight, data FROM {link}", id = address.id, link = link_table(address.id))
}
