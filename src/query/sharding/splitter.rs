//! Tells `plan/split/` where a query's sources are, and what their shards can compute.

use super::placement::Placement;
use super::{distributed, foreign};
use crate::catalog::links::Link;
use crate::error::Result;
use crate::pg::ffi::error::or_raise;
use crate::pg::relation::types::is_builtin;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction;
use crate::plan::split::{Layout, Shards};
use crate::plan::{Expr, Plan, Source};
use crate::query::raw::{Object, QueryUsage, Statement};
use crate::sql::{QualifiedName, Sql, sql};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

/// Why a reader of single commits cannot read shards. It follows the name of such a reader.
pub const NEEDS_ORDER: &str = "needs an order of commits, and there is none across servers";

/// Whether a table may leave parts of its query to shards.
pub enum ShardUse {
    /// The table with this id may. The links have what its last survey found, and any other shard is taken to be fit.
    Allowed { id: i32, links: Vec<Link> },
    /// The reason why it may not, as the end of a sentence.
    Refused(String),
}

impl Default for ShardUse {
    fn default() -> Self {
        Self::Allowed { id: 0, links: Vec::new() }
    }
}

pub struct Splitter {
    pub placements: BTreeMap<Relation, Placement>,
    pub(super) shard_use: ShardUse,
    layouts: BTreeMap<u32, Layout>,
    /// Whether the shards can compute each query that was asked about.
    verdicts: RefCell<HashMap<Sql, bool>>,
}

impl Splitter {
    /// `shard_use` is called only if a source has rows on other servers.
    pub fn new(usage: &QueryUsage, shard_use: impl FnOnce() -> Result<ShardUse>) -> Result<Self> {
        let mut placements = BTreeMap::new();
        for source in usage.relations().filter(|relation| relation.kind() != RelationKind::View) {
            if let Some(placement) = foreign::placement(source)?.or(distributed::placement(source)?) {
                placements.insert(source, placement);
            }
        }
        let shard_use = if placements.is_empty() { ShardUse::default() } else { shard_use()? };
        let mut splitter = Self { placements, shard_use, layouts: BTreeMap::new(), verdicts: RefCell::default() };
        for (&source, placement) in &splitter.placements {
            let layout = splitter.layout_of(source, placement)?;
            splitter.layouts.insert(source.id(), layout);
        }
        Ok(splitter)
    }

    /// Why the query is not split, if it has sources on other servers and may not be.
    pub fn refusal(&self) -> Option<String> {
        let ShardUse::Refused(why) = &self.shard_use else { return None };
        Some(format!("it reads the {}, and {why}", self.placements.values().next()?.described))
    }

    /// The user's types among the columns that cross. The hub makes their values of the shards' text. So once a label or
    /// a constraint has changed, the copies no longer say what that text means.
    pub fn types_made_of_text(&self, usage: &QueryUsage) -> Vec<Object> {
        let reads = usage.reads.iter().filter(|read| self.placements.contains_key(&read.relation));
        let types = reads.flat_map(|read| &read.columns).map(|column| column.of.0);
        types.filter(|&of| !is_builtin(of)).map(|of| Object::MadeType(of.to_u32())).collect()
    }

    pub(super) fn links(&self) -> &[Link] {
        match &self.shard_use {
            ShardUse::Allowed { links, .. } => links,
            ShardUse::Refused(_) => &[],
        }
    }

    fn layout_of(&self, source: Relation, placement: &Placement) -> Result<Layout> {
        let mut local_parts = Vec::new();
        for part in &placement.local_parts {
            local_parts.push(Source { id: part.id(), name: part.name()?, keys: Vec::new(), not_null: Vec::new() });
        }
        let has_bounds = placement.parts.iter().any(|part| part.bounds.is_some());
        let can_trust_partitioning = !has_bounds || self.bounded_columns(source)?.is_some();
        Ok(Layout {
            servers: placement.parts.iter().map(|part| part.server.clone()).collect(),
            replicas: placement.replicas.iter().map(|part| part.server.clone()).collect(),
            local_parts,
            partitioning: placement.partitioning.clone().filter(|_| can_trust_partitioning),
        })
    }

    /// The columns that the bounds of the source's partitions read. `None` unless the shards can check those bounds.
    pub(super) fn bounded_columns(&self, source: Relation) -> Result<Option<Vec<String>>> {
        let bounds = Sql::all(self.placements[&source].parts.iter().filter_map(|part| part.bounds.as_ref()));
        let query = sql!("SELECT {bounds} FROM {source}", bounds, source = source.name()?);
        let Some(statement) = self.parse_if_portable(&query)? else { return Ok(None) };
        let columns = statement.usage().reads.into_iter().flat_map(|read| read.columns);
        Ok(Some(columns.map(|column| column.name).collect()))
    }

    fn parse_if_portable(&self, query: &Sql) -> Result<Option<Statement>> {
        let Some(statement) = transaction::try_or_none(|| Statement::parse(query.as_str()))? else { return Ok(None) };
        let portability = statement.portability();
        let has_other_locale = self.links().iter().any(|link| link.finding.has_other_locale);
        let is_portable = !(portability.has_own_objects || (portability.follows_locale && has_other_locale));
        Ok(is_portable.then_some(statement))
    }
}

impl Shards for Splitter {
    fn layout(&self, source: &Source) -> Option<&Layout> {
        self.layouts.get(&source.id)
    }

    /// PostgreSQL parses the value again, over NULLs of its columns' types.
    fn can_compute(&self, plan: &Plan, value: &Expr) -> bool {
        let null = |column| sql!("{null} AS {column}", null = plan.type_of(column).cast(&sql!("NULL")), column);
        let nulls = Sql::list(value.columns().into_iter().map(null));
        let query = sql!("SELECT {value} FROM (SELECT {nulls}) AS input", value, nulls);
        if let Some(&verdict) = self.verdicts.borrow().get(&query) {
            return verdict;
        }
        let verdict = or_raise(self.parse_if_portable(&query)).is_some();
        self.verdicts.borrow_mut().insert(query, verdict);
        verdict
    }

    /// A copy is a store whose number begins with 0, as that of no node does. It may not exist yet, and the plan must
    /// not depend on that. So it has a made-up id until the plan is finished.
    fn copy(&self, number: usize) -> Source {
        let id = if let ShardUse::Allowed { id, .. } = self.shard_use { id } else { 0 };
        let name = QualifiedName::internal(format!("store_{id}_0{number}"));
        Source { id: u32::MAX - number as u32, name, keys: Vec::new(), not_null: Vec::new() }
    }
}
