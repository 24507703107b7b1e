//! The placement of a table that Citus distributes. Each of its shards is an ordinary table on some node.
//!
//! A reference table has one shard, of which every node has a copy. It is read on one node, like any other shard.

use super::placement::{Placement, RemotePart};
use crate::catalog::{self, links::Engine};
use crate::error::Result;
use crate::pg::backend::spi::Row;
use crate::pg::relation::Relation;
use crate::plan::split::Partitioning;
use crate::sql::QualifiedName;

/// A worker's copy of a shard goes before the coordinator's, whose group is 0.
const PARTS: &str = "
    SELECT DISTINCT ON (shardid) nodename || ':' || nodeport AS server, nspname::text AS schema,
        names[cardinality(names)] AS name
    FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid)
    JOIN pg_class c ON c.oid = logicalrelid JOIN pg_namespace n ON n.oid = relnamespace,
    parse_ident(shard_name(logicalrelid, shardid)) AS names
    WHERE logicalrelid = $1 AND shardstate = 1 AND noderole = 'primary' AND isactive
    ORDER BY shardid, groupid = 0, groupid";

/// Citus keeps the shards of one group of tables together, and each row in the shard for its key.
const PARTITIONING: &str = "
    SELECT column_to_column_name(logicalrelid, partkey) AS key, 'colocation ' || colocationid AS rule
    FROM pg_dist_partition WHERE logicalrelid = $1 AND partmethod = 'h'";

/// `None` unless Citus has the table's rows.
pub fn placement(source: Relation) -> Result<Option<Placement>> {
    if !catalog::citus::is_distributed(source)? {
        return Ok(None);
    }
    let read = |row: &Row| Ok(Partitioning { key: vec![row.get("key")?], rule: row.get("rule")? });
    Ok(Some(Placement {
        engine: Engine::Citus,
        parts: catalog::query(PARTS, &[&source], remote_part)?,
        local_parts: Vec::new(),
        partitioning: catalog::query(PARTITIONING, &[&source], read)?.pop(),
        described: format!("distributed table {source}"),
    }))
}

fn remote_part(row: &Row) -> Result<RemotePart> {
    Ok(RemotePart {
        server: row.get("server")?,
        table: QualifiedName { schema: row.get("schema")?, name: row.get("name")? },
        renamed: Vec::new(),
        bounds: None,
    })
}
