//! Finds the nodes that are *spread*: their rows are the union of what each server computes from its own rows.
//!
//! A scan is spread, and so is a filter, a map or a union of spread nodes. A join is spread if no match can be on
//! another server. That holds if one server has both sides, or if both are partitioned alike and joined by their keys.
//! It also holds if each server of one side has a replica of the whole other side.

use super::shards::Shards;
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan, Source};
use crate::sql::Class;
use std::collections::{BTreeSet, HashMap};

/// A node that several others read is spelled out for each of them, so a fragment's SQL could grow without bound.
const MOST_NODES: usize = 200;

#[derive(Clone, Default)]
pub struct Spread {
    pub servers: BTreeSet<String>,
    /// The ids of the sources whose rows must be within their partitions' bounds, because a join counts on that.
    pub bounded_sources: BTreeSet<u32>,
    /// The other servers that could compute all the rows, if one server has them all.
    replicas: BTreeSet<String>,
    has_local_rows: bool,
    key: Option<Key>,
    nodes: usize,
}

impl Spread {
    fn is_whole_wherever(&self, other: &Self) -> bool {
        let has_all_rows = |server| self.servers.contains(server) || self.replicas.contains(server);
        !self.replicas.is_empty() && !other.has_local_rows && other.servers.iter().all(has_all_rows)
    }
}

/// The columns that decide on which server a row is.
#[derive(Clone)]
struct Key {
    source: u32,
    rule: String,
    /// For each part of the key, the columns that hold it.
    parts: Vec<Vec<Col>>,
}

/// What has been found for each node so far.
pub struct Spreads<'a> {
    pub shards: &'a dyn Shards,
    known: HashMap<NodeId, Option<Spread>>,
}

impl<'a> Spreads<'a> {
    pub fn new(shards: &'a dyn Shards) -> Self {
        Self { shards, known: HashMap::new() }
    }

    /// The node's spread, if it has one with rows on some shard.
    pub fn on_shards(&mut self, plan: &Plan, id: NodeId) -> Option<Spread> {
        self.of(plan, id).filter(|spread| !spread.servers.is_empty())
    }

    /// The clock is always the hub's.
    pub fn can_compute(&self, plan: &Plan, value: &Expr) -> bool {
        !value.reads_clock() && self.shards.can_compute(plan, value)
    }

    fn of(&mut self, plan: &Plan, id: NodeId) -> Option<Spread> {
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        let mut found = self.find(plan, id).filter(|spread| spread.nodes < MOST_NODES);
        if let Some(spread) = &mut found {
            spread.nodes += 1;
            for part in spread.key.iter_mut().flat_map(|key| &mut key.parts) {
                part.retain(|column| plan[id].columns.contains(column));
            }
        }
        self.known.insert(id, found.clone());
        found
    }

    fn find(&mut self, plan: &Plan, id: NodeId) -> Option<Spread> {
        match &plan[id].op {
            Op::Scan { source, names } => Some(self.of_scan(source, names)),
            Op::Filter { input, conditions } => {
                let spread = self.of(plan, *input)?;
                conditions.iter().all(|condition| self.can_compute(plan, condition)).then_some(spread)
            }
            Op::Map { input, computed } => self.of_map(plan, *input, computed),
            Op::Union { inputs } => self.of_union(plan, inputs),
            Op::Join(join) => self.of_join(plan, join),
            _ => None,
        }
    }

    fn of_scan(&self, source: &Source, names: &[(Col, String)]) -> Spread {
        let Some(layout) = self.shards.layout(source) else {
            return Spread { has_local_rows: true, ..Spread::default() };
        };
        let columns_named =
            |wanted: &String| names.iter().filter(|(_, name)| name == wanted).map(|(column, _)| *column).collect();
        let key = layout.partitioning.as_ref().map(|partitioning| Key {
            source: source.id,
            rule: partitioning.rule.clone(),
            parts: partitioning.key.iter().map(columns_named).collect(),
        });
        let has_local_rows = !layout.local_parts.is_empty();
        Spread {
            servers: layout.servers.clone(),
            replicas: layout.replicas.clone(),
            has_local_rows,
            key,
            ..Spread::default()
        }
    }

    fn of_map(&mut self, plan: &Plan, input: NodeId, computed: &[(Col, Expr)]) -> Option<Spread> {
        let mut spread = self.of(plan, input)?;
        for (column, value) in computed {
            let of = plan.type_of(*column);
            let is_copy = value.as_column().is_some_and(|original| plan.type_of(original) == of);
            let is_computable = || self.can_compute(plan, value) && self.can_compute(plan, &column.into());
            if of.class == Class::Pseudo || !(is_copy || is_computable()) {
                return None;
            }
        }
        for part in spread.key.iter_mut().flat_map(|key| &mut key.parts) {
            let originals = part.clone();
            part.retain(|column| column.definition_in(computed).is_none());
            for (column, value) in computed {
                if value.as_column().is_some_and(|original| originals.contains(&original)) {
                    part.push(*column);
                }
            }
        }
        Some(spread)
    }

    fn of_union(&mut self, plan: &Plan, inputs: &[NodeId]) -> Option<Spread> {
        let mut all = Spread::default();
        for &input in inputs {
            // The servers of the other branches would each add their replica's rows.
            let branch = self.of(plan, input).filter(|branch| branch.replicas.is_empty())?;
            all.servers.extend(branch.servers);
            all.bounded_sources.extend(branch.bounded_sources);
            all.has_local_rows |= branch.has_local_rows;
            all.nodes += branch.nodes;
        }
        Some(all)
    }

    fn of_join(&mut self, plan: &Plan, join: &Join) -> Option<Spread> {
        let mut left = self.on_shards(plan, join.left)?;
        let mut right = self.on_shards(plan, join.right)?;
        // Without an equality, the pairs could be far more than the rows.
        let has_equality = join.on.iter().any(|condition| condition.as_equality().is_some());
        if !has_equality || !join.on.iter().all(|condition| self.can_compute(plan, condition)) {
            return None;
        }
        // The hub could not read a NULL of a domain that refuses one.
        let is_domain = |&column: &Col| plan.type_of(column).class == Class::Domain;
        if join.kind == JoinKind::Left && plan[join.right].columns.iter().any(is_domain) {
            return None;
        }
        let is_on_one_server = |side: &Spread| side.servers.len() == 1 && !side.has_local_rows;
        if join.kind == JoinKind::Inner && left.is_whole_wherever(&right) {
            std::mem::swap(&mut left, &mut right);
        }
        let is_on_same_server = is_on_one_server(&left) && is_on_one_server(&right) && left.servers == right.servers;
        if !is_on_same_server && !right.is_whole_wherever(&left) {
            let (left_key, right_key) = left.key.as_ref().zip(right.key.as_ref())?;
            if !is_joined_by(left_key, right_key, &join.on) {
                return None;
            }
            left.bounded_sources.extend([left_key.source, right_key.source]);
        }
        left.bounded_sources.extend(right.bounded_sources);
        left.replicas.retain(|server| right.servers.contains(server) || right.replicas.contains(server));
        left.nodes += right.nodes;
        Some(left)
    }
}

/// Whether the conditions equate each part of two keys that have the same rule.
fn is_joined_by(left: &Key, right: &Key, on: &[Expr]) -> bool {
    let equated = |condition: &Expr| {
        let (first, second) = condition.as_equality()?;
        first.as_column().zip(second.as_column())
    };
    let pairs: Vec<(Col, Col)> = on.iter().filter_map(equated).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    let is_equated = |(left, right): (&Vec<Col>, &Vec<Col>)| {
        pairs.iter().any(|(first, second)| left.contains(first) && right.contains(second))
    };
    left.rule == right.rule && left.parts.iter().zip(&right.parts).all(is_equated)
}
