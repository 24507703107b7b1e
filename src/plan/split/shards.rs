//! What the splitter is told of the shards.

use crate::plan::{Expr, Plan, Source};
use std::collections::BTreeSet;

pub trait Shards {
    /// `None` for a table that is all on the hub.
    fn layout(&self, source: &Source) -> Option<&Layout>;

    /// Whether every shard would compute the same value as the hub. A shard can pass on any column, and can group by
    /// it. But it holds a column for which this is false as text.
    fn can_compute(&self, plan: &Plan, value: &Expr) -> bool;

    /// The hub's copy of the fragment with this number.
    fn copy(&self, number: usize) -> Source;
}

/// Where the rows of a source are.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub servers: BTreeSet<String>,
    /// If one server has all the rows: the others that have them too.
    pub replicas: BTreeSet<String>,
    /// The partitions that are on the hub.
    pub local_parts: Vec<Source>,
    /// `None` unless the value of some columns decides where a row is.
    pub partitioning: Option<Partitioning>,
}

#[derive(Clone, Debug)]
pub struct Partitioning {
    pub key: Vec<String>,
    /// Two sources have the same text here only if their rows with equal keys belong on the same server.
    pub rule: String,
}
