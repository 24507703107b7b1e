//! The placement of a table that Citus distributes. Each of its shards is an ordinary table on one or more nodes.
//!
//! A shard is read on one node. A reference table has one shard, and its other copies serve the joins on their nodes.

use super::placement::{Placement, RemotePart};
use crate::catalog::{self, links::Engine};
use crate::error::Result;
use crate::pg::backend::spi::Row;
use crate::pg::relation::Relation;
use crate::plan::split::Partitioning;
use crate::sql::QualifiedName;

/// Each shard's first copy is read. An active node goes first, and a worker before the coordinator, whose group is 0.
const COPIES: &str = "
    SELECT nodename || ':' || nodeport AS server, nspname::text AS schema, names[cardinality(names)] AS name,
        row_number() OVER (PARTITION BY shardid ORDER BY NOT isactive, groupid = 0, groupid) = 1 AS is_read,
        repmodel = 't' AND isactive AS is_reference
    FROM pg_dist_partition JOIN pg_dist_shard USING (logicalrelid) JOIN pg_dist_placement USING (shardid)
    JOIN pg_dist_node USING (groupid)
    JOIN pg_class c ON c.oid = logicalrelid JOIN pg_namespace n ON n.oid = relnamespace,
    parse_ident(shard_name(logicalrelid, shardid)) AS names
    WHERE logicalrelid = $1 AND shardstate = 1 AND noderole = 'primary'
    ORDER BY shardminvalue, shardid, groupid";

/// Citus keeps the shards of one group of tables together, and each row in the shard for its key.
const PARTITIONING: &str = "
    SELECT column_to_column_name(logicalrelid, partkey) AS key, 'colocation ' || colocationid AS rule
    FROM pg_dist_partition WHERE logicalrelid = $1 AND partmethod = 'h'";

struct ShardCopy {
    part: RemotePart,
    is_read: bool,
    is_reference: bool,
}

/// `None` unless Citus has the table's rows.
pub fn placement(source: Relation) -> Result<Option<Placement>> {
    if !catalog::citus::is_distributed(source)? {
        return Ok(None);
    }
    let (mut parts, mut replicas) = (Vec::new(), Vec::new());
    for copy in catalog::query(COPIES, &[&source], shard_copy)? {
        if copy.is_read {
            parts.push(copy.part);
        } else if copy.is_reference {
            replicas.push(copy.part);
        }
    }
    // A shard may move between the looks at two tables. They must not count as placed together then.
    let servers = parts.iter().map(|part| part.server.as_str()).collect::<Vec<_>>().join(" ");
    let partitioning = |row: &Row| {
        Ok(Partitioning { key: vec![row.get("key")?], rule: format!("{} on {servers}", row.get::<String>("rule")?) })
    };
    Ok(Some(Placement {
        engine: Engine::Citus,
        partitioning: catalog::query(PARTITIONING, &[&source], partitioning)?.pop(),
        parts,
        replicas,
        local_parts: Vec::new(),
        described: format!("distributed table {source}"),
    }))
}

fn shard_copy(row: &Row) -> Result<ShardCopy> {
    let part = RemotePart {
        server: row.get("server")?,
        table: QualifiedName { schema: row.get("schema")?, name: row.get("name")? },
        renamed: Vec::new(),
        bounds: None,
    };
    Ok(ShardCopy { part, is_read: row.get("is_read")?, is_reference: row.get("is_reference")? })
}
