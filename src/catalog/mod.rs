//! freshet's own tables as typed rows. Statements run as the extension's owner, on all that has committed.

pub mod authors;
pub mod definitions;
pub mod dependencies;
pub mod formats;
pub mod key_claims;
pub mod logs;
pub mod named_locks;
pub mod own_changes;
#[allow(unsafe_code)]
mod raw;
pub mod readers;
pub mod refreshes;
pub mod restore;
pub mod role_settings;
pub mod row_security;
pub mod settings;
pub mod streams;
pub mod system_catalogs;
pub mod tasks;
pub mod version;
pub mod visibility;
pub mod wakers;

use crate::error::{Error, Result};
use crate::frontier::Era;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi::{self, Parameter, Row};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::{QualifiedName, Sql, sql};
use raw::by_key::{self, ColumnValue};

/// A relation or a row type in the extension's schema.
pub fn table(name: &str) -> Result<Relation> {
    Relation::find(&QualifiedName::internal(name))
        .ok_or_else(|| Error::internal(format!("freshet.{name} does not exist")))
}

pub fn is_installed() -> bool {
    table("installations").is_ok()
}

pub fn owner() -> Result<Role> {
    table("installations")?.owner()
}

pub fn era() -> Result<Era> {
    Ok(spi::scan(table("installations")?, |_| Ok(()))?.len() as Era)
}

pub fn query<T>(sql: &'static str, parameters: &[&dyn Parameter], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    spi::as_role(owner()?, || spi::query(sql, parameters, read))
}

/// The rows of one of the extension's tables that have this key, under the active snapshot.
fn rows_with<T>(name: &str, key: ColumnValue, read: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    by_key::find(table(name)?, key, read)
}

/// Runs `work` on all that has committed.
fn latest<T>(work: impl FnOnce() -> T) -> T {
    snapshot::with(SnapshotKind::Latest, work)
}

/// As [`query`], on what the active snapshot sees.
fn query_visible<T>(
    sql: &'static str,
    parameters: &[&dyn Parameter],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    spi::as_role(owner()?, || spi::query_visible(sql, parameters, read))
}

/// Whether the active snapshot sees that these relations exist.
pub fn are_visible(relations: Vec<Relation>) -> Result<bool> {
    Ok(query_visible("SELECT FROM pg_class WHERE oid = ANY ($1)", &[&relations], |_| Ok(()))?.len() == relations.len())
}

/// Whether one of these tables has been truncated or rewritten since the active snapshot, which then sees no row of it.
pub fn any_is_rewritten_since(tables: Vec<Relation>) -> Result<bool> {
    let sql = "SELECT FROM pg_class WHERE oid = ANY ($1) AND nullif(relfilenode, 0) <> pg_relation_filenode(oid)";
    Ok(!query_visible(sql, &[&tables], |_| Ok(()))?.is_empty())
}

fn update(sql: &'static str, parameters: &[&dyn Parameter]) -> Result<()> {
    query(sql, parameters, |_| Ok(())).map(drop)
}

/// Runs a utility statement as the extension's owner. It must not run any user's code as that role.
/// `ANALYZE` and `CREATE INDEX` run the code of a table's owner as that owner, who is a guest in the session.
pub fn execute(sql: &Sql) -> Result<()> {
    owner()?.run_as_guest(&["search_path=pg_catalog, pg_temp", "client_min_messages=warning"], || spi::execute(sql))
}

/// The tables in the extension's schema whose names match a regular expression.
pub fn tables_matching(pattern: String) -> Result<Vec<Relation>> {
    query(
        "SELECT oid::regclass AS name FROM pg_class WHERE relname ~ $1 AND relnamespace = 'freshet'::regnamespace AND relkind = 'r'",
        &[&pattern],
        |row| row.get("name"),
    )
}

/// For a new log or dynamic table. It skips the numbers in the names of what outlived `DROP EXTENSION`, or came
/// with a dump that lacks the definitions.
pub fn next_id() -> Result<i32> {
    let sql = "SELECT id::integer FROM nextval('freshet.ids') id WHERE NOT EXISTS (
                   SELECT FROM unnest('{freshet, freshet_task, log, store}'::text[]) kind, format('%s_%s', kind, id) stem
                   WHERE EXISTS (SELECT FROM pg_class WHERE relname BETWEEN stem::name AND (stem || '_~')::name OFFSET 0))
               AND NOT EXISTS (
                   SELECT FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = (r.tableoid, r.oid)
                   WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = 'freshet.stream_rows'::regproc
                     AND CASE WHEN r.ev_class NOT IN (SELECT name FROM freshet.stream_definitions)
                         THEN strpos(pg_get_viewdef(r.ev_class), format('stream_rows(%s)', id)) > 0 END)";
    loop {
        if let Some(id) = query(sql, &[], |row| row.get("id"))?.pop() {
            return Ok(id);
        }
    }
}

/// Takes back what `ALTER DEFAULT PRIVILEGES` has granted on a new table.
pub fn make_private(table: Relation) -> Result<()> {
    let grantees = query(
        "SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS quoted
         FROM pg_class, aclexplode(relacl) WHERE oid = $1 AND grantee <> relowner",
        &[&table],
        |row| row.get("quoted").map(Sql::trusted),
    )?;
    let name = table.name()?;
    grantees.iter().try_for_each(|grantee| execute(&sql!("REVOKE ALL ON {name} FROM {grantee}", name, grantee)))
}

/// Creates or mends the trigger that refuses direct writes to a dynamic table, a store or a log.
pub fn refuse_writes_to(table: Relation) -> Result<()> {
    execute(&sql!(
        "CREATE OR REPLACE TRIGGER freshet_refuse_write BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON {name}
         FOR EACH STATEMENT EXECUTE FUNCTION freshet.refuse_write();
         ALTER TABLE {name} ENABLE ALWAYS TRIGGER freshet_refuse_write",
        name = table.name()?
    ))
}

/// Whether a relation is a log, a store, or a part of the catalog.
pub fn is_internal(table: Relation) -> bool {
    table.name().is_ok_and(|name| name.schema == "freshet")
}
