//! The queries that the shards keep for one table.

use super::placement::RemotePart;
use super::splitter::Splitter;
use crate::catalog::links::{Engine, Link};
use crate::delta::{self, clauses};
use crate::error::Result;
use crate::pg::relation::{Column, Relation};
use crate::physical::StateTable;
use crate::plan::split::{self, Shards};
use crate::plan::{Col, Op, Plan, Source, rewrite};
use crate::sql::{QualifiedName, Sql, sql};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// All that a query needs of other servers.
pub struct Sharded {
    pub servers: BTreeMap<String, Engine>,
    /// Each source that has rows on those, with its partitions on the hub.
    pub sources: BTreeMap<Relation, Vec<Relation>>,
    /// In the order of their numbers. There are none if a shard is unfit.
    pub fragments: Vec<Fragment>,
}

pub struct Fragment {
    /// By the name of the server.
    pub queries: BTreeMap<String, FragmentQuery>,
    /// The hub's copy, whose first column is the id of the link that a row came by. A fragment without a copy has a row
    /// only if a table on the shard has a *stray*: a row outside the bounds of its partition.
    pub copy: Option<StateTable>,
}

/// A query with a parameter for each column of the shard's tables. Only the shard knows their types.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FragmentQuery {
    pub template: String,
    pub columns: Vec<RemoteColumn>,
}

/// A column on a shard, and what the hub takes it to be.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteColumn {
    pub schema: String,
    pub table: String,
    pub name: String,
    /// The type's name with its modifier, and that modifier as a number.
    pub of: (String, i32),
    /// `None` for a type without one.
    pub collation: Option<String>,
}

impl Sharded {
    pub fn copies(&self) -> impl Iterator<Item = &StateTable> {
        self.fragments.iter().filter_map(|fragment| fragment.copy.as_ref())
    }

    pub fn is_copy(&self, table: &QualifiedName) -> bool {
        self.copies().any(|copy| copy.table == *table)
    }
}

impl FragmentQuery {
    /// The query for people, as it is if the shard's columns have the hub's types.
    pub fn shown(&self) -> Sql {
        Sql::trusted(self.template.clone()).fill(|index| Sql::name(&self.columns[index].name))
    }

    /// A query for some of a part's columns, each after the name to give it. A column for which `is_portable` is false
    /// is read as text.
    fn select(&mut self, part: &RemotePart, columns: Vec<(Sql, Column, bool)>) -> Sql {
        let mut list = Vec::new();
        for (alias, column, is_portable) in columns {
            let (of, collation) = if is_portable {
                let declared = column.declared_type();
                let collation = column.is_collatable().then(|| declared.collation.unwrap_or(Sql::name("default")));
                ((declared.name.to_string(), column.of.1), collation)
            } else {
                (("pg_catalog.text".into(), -1), Some(Sql::name("C")))
            };
            let QualifiedName { schema, name: table } = part.table.clone();
            let name = part.name_of(&column.name).into();
            let collation = collation.map(|name| name.to_string());
            self.columns.push(RemoteColumn { schema, table, name, of, collation });
            list.push(sql!("${number} AS {alias}", number = self.columns.len(), alias));
        }
        sql!("SELECT {list} FROM {table}", list = Sql::list(list), table = part.table)
    }
}

impl Splitter {
    /// Leaves in the plan what the hub does. Gives `None` if that is everything.
    pub fn split(&self, plan: &mut Plan) -> Result<Option<Sharded>> {
        if self.placements.is_empty() {
            return Ok(None);
        }
        rewrite::normalize(plan);
        let mut bounded_sources = self.sources_tested_by_key(plan)?;
        let split = split::split(plan, self);
        bounded_sources.extend(split.bounded_sources.iter().map(|&id| Relation::new(id)));

        let mut fragments = Vec::new();
        for (number, fragment) in split.fragments.iter().enumerate() {
            let columns = [&[fragment.origin], &plan[fragment.root].columns[..]].concat();
            let copy = StateTable::new(plan, self.copy(number).name, columns.clone(), columns);
            fragments.push(Fragment { queries: self.queries(plan, fragment), copy: Some(copy) });
        }
        for source in bounded_sources {
            fragments.extend(self.search_for_strays(source)?);
        }

        let mut servers = BTreeMap::new();
        for placement in self.placements.values() {
            servers.extend(placement.parts.iter().map(|part| (part.server.clone(), placement.engine)));
        }
        servers.retain(|server, _| fragments.iter().any(|fragment| fragment.queries.contains_key(server)));
        let sources = self.placements.iter().map(|(&source, placement)| (source, placement.local_parts.clone()));
        Ok((!servers.is_empty()).then(|| Sharded { servers, sources: sources.collect(), fragments }))
    }

    /// Why one of the shards cannot keep its fragments, if the last survey has found a reason.
    pub fn unfitness(&self, sharded: &Sharded) -> Option<String> {
        self.links().iter().filter(|link| sharded.servers.contains_key(&link.server)).find_map(Link::obstacle)
    }

    fn queries(&self, plan: &Plan, fragment: &split::Fragment) -> BTreeMap<String, FragmentQuery> {
        let mut queries = BTreeMap::new();
        for server in &fragment.servers {
            let mut query = FragmentQuery::default();
            let mut scan = |source: &Source, names: &[(Col, String)]| {
                let source = Relation::new(source.id);
                let stored = source.columns();
                let wanted = |(column, name): &(Col, String)| {
                    let found = stored.iter().find(|candidate| candidate.name == *name)?;
                    Some((column.to_sql(), found.clone(), self.can_compute(plan, &column.into())))
                };
                let parts = self
                    .placements
                    .get(&source)
                    .into_iter()
                    .flat_map(|placement| placement.parts.iter().chain(&placement.replicas));
                let own_parts = parts.filter(|part| part.server == *server);
                own_parts.map(|part| query.select(part, names.iter().filter_map(wanted).collect())).collect()
            };
            if let Some(template) = delta::fragment::query(plan, fragment.root, &mut scan) {
                queries.insert(server.clone(), FragmentQuery { template: template.to_string(), ..query });
            }
        }
        queries
    }

    /// The sources with a condition on a column of their partition key. PostgreSQL may skip partitions by such a
    /// condition, and then misses their strays.
    fn sources_tested_by_key(&self, plan: &Plan) -> Result<BTreeSet<Relation>> {
        let mut tested = BTreeSet::new();
        for id in plan.below(plan.root) {
            if let op @ (Op::Filter { .. } | Op::Join(_)) = &plan[id].op {
                tested.extend(op.reads());
            }
        }
        let mut sources = BTreeSet::new();
        for (source, names) in plan.scans().filter(|(source, _)| self.layout(source).is_some()) {
            let source = Relation::new(source.id);
            let key = self.bounded_columns(source)?.unwrap_or_default();
            if names.iter().any(|(column, name)| tested.contains(column) && key.contains(name)) {
                sources.insert(source);
            }
        }
        Ok(sources)
    }

    /// `None` for a source that cannot have strays.
    fn search_for_strays(&self, source: Relation) -> Result<Option<Fragment>> {
        let key = self.bounded_columns(source)?.unwrap_or_default();
        let mut columns = source.columns();
        columns.retain(|column| key.contains(&column.name));

        let mut searches: BTreeMap<&String, (FragmentQuery, Vec<Sql>)> = BTreeMap::new();
        for part in &self.placements[&source].parts {
            let Some(bounds) = &part.bounds else { continue };
            let (query, branches) = searches.entry(&part.server).or_default();
            let wanted = columns.iter().map(|column| (Sql::name(&column.name), column.clone(), true));
            let rows = clauses::as_input(&query.select(part, wanted.collect()));
            branches.push(sql!("SELECT true FROM {rows}\nWHERE NOT ({bounds})", rows, bounds));
        }
        let mut queries = BTreeMap::new();
        for (server, (query, branches)) in searches {
            let strays = clauses::subquery(&clauses::union_all(branches), sql!("strays"));
            let template = sql!("SELECT DISTINCT true AS has_strays FROM {strays}", strays).to_string();
            queries.insert(server.clone(), FragmentQuery { template, ..query });
        }
        Ok((!queries.is_empty()).then_some(Fragment { queries, copy: None }))
    }
}
