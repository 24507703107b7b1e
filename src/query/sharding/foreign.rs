//! The placement of a foreign table of postgres_fdw, or of a table with such partitions.

use super::placement::{Placement, RemotePart};
use crate::catalog::{self, foreign_servers, links::Engine};
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::backend::spi::Row;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::lock::LockMode;
use crate::plan::split::Partitioning;
use crate::query::raw::PORTABLE;
use crate::sql::{QualifiedName, Sql};

/// The condition of a hash partition names its parent by an OID, which means nothing on a shard.
const PARTS: &str = r"
    SELECT srvname::text AS server,
        coalesce((SELECT option_value FROM pg_options_to_table(ftoptions) WHERE option_name = 'schema_name'), nspname::text) AS schema,
        coalesce((SELECT option_value FROM pg_options_to_table(ftoptions) WHERE option_name = 'table_name'), relname::text) AS name,
        coalesce(renamed.own, '{}') AS own_names, coalesce(renamed.remote, '{}') AS remote_names,
        CASE WHEN c.oid <> $2 THEN regexp_replace(pg_get_partition_constraintdef(c.oid),
            'satisfies_hash_partition\(''\d+''::oid, ', 'freshet.is_in_hash_partition(', 'g') END AS bounds
    FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_foreign_server s ON s.oid = ftserver,
    LATERAL (SELECT array_agg(attname::text) AS own, array_agg(option_value) AS remote
             FROM pg_attribute, pg_options_to_table(attfdwoptions)
             WHERE attrelid = c.oid AND NOT attisdropped AND option_name = 'column_name') renamed
    WHERE c.oid = ANY ($1) AND srvname = ANY ($3) ORDER BY nspname, relname";

/// Gives no row unless the key is plain columns, and no partition has partitions itself.
const PARTITIONING: &str = "
    WITH key AS (
        SELECT attname, atttypid, place
        FROM pg_partitioned_table, unnest(partattrs::smallint[]) WITH ORDINALITY AS part (number, place), pg_attribute
        WHERE partrelid = $1 AND (attrelid, attnum) = (partrelid, number)),
    parts AS (
        SELECT relkind, concat(pg_get_expr(relpartbound, c.oid), ' on ', ftserver) AS place
        FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid LEFT JOIN pg_foreign_table ON ftrelid = c.oid
        WHERE inhparent = $1)
    SELECT ARRAY(SELECT attname::text FROM key ORDER BY place) AS key,
        concat(partstrat, partclass, partcollation, ARRAY(SELECT atttypid FROM key ORDER BY place),
               ARRAY(SELECT place FROM parts ORDER BY place)) AS rule
    FROM pg_partitioned_table
    WHERE partrelid = $1 AND partexprs IS NULL AND NOT EXISTS (SELECT FROM parts WHERE relkind = 'p')";

/// `None` if the source has no foreign table, or one that no shard can stand in for.
pub fn placement(source: Relation) -> Result<Option<Placement>> {
    let tree = source.lock_tree(LockMode::AccessShare);
    let foreign: Vec<Relation> = tree.iter().copied().filter(|part| part.is_foreign()).collect();
    let is_inheritance_parent = source.kind() != RelationKind::Partitioned && tree.len() > 1;
    if foreign.is_empty() || is_inheritance_parent {
        return Ok(None);
    }
    let servers = foreign_servers::all()?;
    let read_parts = || catalog::query(PARTS, &[&foreign, &source, &servers], remote_part);
    let parts = identity::with_settings(&PORTABLE, read_parts)?;
    if parts.len() < foreign.len() {
        return Ok(None);
    }
    let is_local = |part: &Relation| !part.tree().iter().any(|below| foreign.contains(below));
    let mut local_parts: Vec<Relation> = tree.into_iter().filter(is_local).collect();
    local_parts.retain(|part| !part.lineage()[1..].iter().any(is_local));
    local_parts.sort_by_key(|part| part.name().ok());
    Ok(Some(Placement {
        engine: Engine::PostgresFdw,
        parts,
        replicas: Vec::new(),
        local_parts,
        partitioning: partitioning(source)?,
        described: foreign[0].described(),
    }))
}

fn remote_part(row: &Row) -> Result<RemotePart> {
    let own_names: Vec<String> = row.get("own_names")?;
    Ok(RemotePart {
        server: row.get("server")?,
        table: QualifiedName { schema: row.get("schema")?, name: row.get("name")? },
        renamed: own_names.into_iter().zip(row.get::<Vec<String>>("remote_names")?).collect(),
        bounds: row.get::<Option<String>>("bounds")?.map(Sql::trusted),
    })
}

fn partitioning(source: Relation) -> Result<Option<Partitioning>> {
    let read = |row: &Row| Ok(Partitioning { key: row.get("key")?, rule: row.get("rule")? });
    Ok(identity::with_settings(&PORTABLE, || catalog::query(PARTITIONING, &[&source], read))?.pop())
}
