//! What freshet asks of Citus's catalog, and how its DDL gets along with Citus. `docs/design/citus.md` has the reasons.

use super::installation::{self, owner};
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::backend::spi::{self, Parameter, Row};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::sql::{QualifiedName, Sql};

pub fn is_installed() -> bool {
    Relation::find(&QualifiedName::new("pg_catalog", "pg_dist_partition")).is_some()
}

/// Citus invalidates this table, and no other, when a node gets a new address or is disabled.
pub fn table_of_nodes() -> Option<Relation> {
    Relation::find(&QualifiedName::new("pg_catalog", "pg_dist_node"))
}

/// Gives no rows without Citus.
fn query<T>(sql: &'static str, parameters: &[&dyn Parameter], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    if is_installed() { spi::as_role(owner()?, || spi::query(sql, parameters, read)) } else { Ok(Vec::new()) }
}

/// The host and the port of each primary node, and whether it is active.
pub fn nodes() -> Result<Vec<(String, bool)>> {
    let sql = "SELECT nodename || ':' || nodeport AS server, isactive FROM pg_dist_node WHERE noderole = 'primary'";
    query(sql, &[], |row| Ok((row.get("server")?, row.get("isactive")?)))
}

/// Whether the table is an empty shell, whose rows Citus keeps in shards.
pub fn is_distributed(table: Relation) -> Result<bool> {
    Ok(!query("SELECT FROM pg_dist_partition WHERE logicalrelid = $1", &[&table], |_| Ok(()))?.is_empty())
}

/// Whether this transaction may have changed the shards of a distributed table. Citus does that through connections
/// which only the table's locks tell of. A foreign key cascades on the workers, where it leaves no lock here.
pub fn is_changed_by_me(table: Relation) -> Result<bool> {
    if !is_distributed(table)? {
        return Ok(false);
    }
    let reaching = query(
        "WITH RECURSIVE reaching (name) AS (
             SELECT unnest($1) UNION
             SELECT confrelid::regclass FROM reaching JOIN pg_constraint ON conrelid = name
             WHERE contype = 'f' AND NOT (confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r')))
         TABLE reaching",
        &[&[table.lineage(), table.tree()].concat()],
        |row| row.get::<Relation>("name"),
    )?;
    Ok(reaching.into_iter().any(Relation::is_locked_by_me_for_changes))
}

/// Those tables that are shards, but not this node's by its own catalog. A move has left them behind, or still fills them.
pub fn unplaced_shards(tables: &Vec<Relation>) -> Result<Vec<Relation>> {
    query(
        r#"SELECT name
           FROM unnest($1) AS name JOIN pg_dist_shard shard ON shardid = substring(name::text, '_(\d{1,18})"?$')::bigint,
               parse_ident(name::text) AS own, parse_ident(shard_name(logicalrelid, shardid)) AS expected
           WHERE own[cardinality(own)] = expected[cardinality(expected)] AND NOT EXISTS (
               SELECT FROM pg_dist_placement JOIN pg_dist_local_group USING (groupid) WHERE shardid = shard.shardid)"#,
        &[tables],
        |row| row.get("name"),
    )
}

/// The name that a table had, if Citus has just renamed it to make it a shard.
pub fn name_before_becoming_shard(table: Relation) -> Result<Option<QualifiedName>> {
    let name = table.name()?;
    let Some((former, suffix)) = name.name.rsplit_once('_') else { return Ok(None) };
    // This fails in a session that has made no shard.
    let last_shard = || query("SELECT currval('pg_dist_shardid_seq')::text AS id", &[], |row| row.get::<String>("id"));
    let is_shard = transaction::try_or_none(last_shard)?.is_some_and(|id| id == [suffix]);
    Ok(is_shard.then(|| QualifiedName::new(&name.schema, former)))
}

/// The fragments that DDL on their sources neither locks nor alters, which are all of them on a node of Citus.
///
/// Citus alters the shards of a node through several connections at once. Two of those would wait for ever for the one
/// fragment that reads both shards. The next pull finds out what has changed.
pub fn unheeded_fragments() -> Result<Vec<Relation>> {
    // A catalog that awaits its update, or is in the middle of that, has no fragments.
    if !is_installed() || installation::table("fragments").is_err() {
        return Ok(Vec::new());
    }
    query("SELECT name FROM freshet.fragments", &[], |row| row.get("name"))
}

/// Runs DDL on this node alone. Citus would copy some objects to its workers, or refuse them on a worker.
pub fn on_this_node<T>(work: impl FnOnce() -> T) -> T {
    if is_installed() { identity::with_settings(&["citus.enable_ddl_propagation=off"], work) } else { work() }
}

/// Citus neither copies nor minds a trigger that has a parent. So a hidden trigger is its own parent.
pub fn set_triggers_hidden(tables: &Vec<Relation>, names: &Vec<String>, is_hidden: bool) -> Result<()> {
    let may_write = query("SELECT WHERE has_table_privilege('pg_trigger', 'UPDATE')", &[], |_| Ok(()))?;
    if may_write.is_empty() {
        return Ok(());
    }
    query(
        "UPDATE pg_trigger SET tgparentid = CASE WHEN $3 THEN oid ELSE 0 END
         WHERE tgrelid = ANY ($1::oid[]) AND tgname = ANY ($2::name[]) AND tgfoid = 'freshet.capture'::regproc
             AND tgparentid = CASE WHEN $3 THEN 0 ELSE oid END",
        &[tables, names, &is_hidden],
        |_| Ok(()),
    )?;
    Ok(())
}

/// Whether Citus has copied the trigger to the shards of its table.
pub fn has_copied_trigger(table: Relation, name: &String) -> Result<bool> {
    let sql = "SELECT FROM pg_trigger JOIN pg_dist_partition ON logicalrelid = tgrelid
               WHERE logicalrelid = $1 AND tgname = $2 AND tgparentid = 0";
    Ok(!query(sql, &[&table, name], |_| Ok(()))?.is_empty())
}

/// Drops such a trigger with its copies.
pub fn drop_trigger(statement: &Sql) -> Result<()> {
    let settings = ["search_path=pg_catalog, pg_temp", "citus.enable_unsafe_triggers=on"];
    owner()?.run(&settings, || spi::execute(statement))
}
