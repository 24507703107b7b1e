//! Where the rows of a source are, if any are on other servers.

use crate::catalog::links::Engine;
use crate::pg::relation::Relation;
use crate::plan::split::Partitioning;
use crate::sql::{QualifiedName, Sql};

pub struct Placement {
    pub engine: Engine,
    pub parts: Vec<RemotePart>,
    /// Where one part has all the rows: its copies on other servers.
    pub replicas: Vec<RemotePart>,
    /// The partitions whose rows are all on the hub.
    pub local_parts: Vec<Relation>,
    pub partitioning: Option<Partitioning>,
    /// How a message names the first table whose rows are elsewhere: `foreign table public.sales_1`.
    pub described: String,
}

/// A table or a view on a shard, which has some of the source's rows.
pub struct RemotePart {
    pub server: String,
    pub table: QualifiedName,
    /// The shard's name for each column that the hub calls otherwise, after the hub's name.
    pub renamed: Vec<(String, String)>,
    /// The condition that the part's rows should meet, though nothing makes them.
    pub bounds: Option<Sql>,
}

impl RemotePart {
    pub fn name_of<'a>(&'a self, column: &'a str) -> &'a str {
        self.renamed.iter().find(|(own, _)| own == column).map_or(column, |(_, remote)| remote)
    }
}
