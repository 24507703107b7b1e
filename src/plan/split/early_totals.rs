//! Adds up a group's rows on the shards, so that only totals cross.
//!
//! ```sql
//! SELECT town, avg(cents), count(DISTINCT clerk) FROM sales JOIN shops USING (shop) GROUP BY town
//! ```
//!
//! The *path* leads from the group down to the spread node `sales`, through what only the hub can do: here the join.
//! The shards group `sales` by each column that the hub still needs, which are `shop` and `clerk`. For each such group
//! they keep `sum(cents)` and `count(cents)`. The hub follows the path with those totals, and adds them up by `town`.
//!
//! An aggregate is either split in two, or ignores how often it sees a value. Any other needs every row.

use super::spread::Spreads;
use crate::plan::rewrite::partial_aggregates::Split;
use crate::plan::{Aggregate, AggregateFunction, CallKind, Col, Expr, JoinKind, Node, NodeId, Op, Plan, Simple};
use crate::sql::{Type, sql};
use std::collections::BTreeSet;

/// Each map on the path is inlined, which could double its expressions.
const MOST_MAPS: usize = 8;

/// A group in two steps.
pub struct EarlyTotals {
    /// The spread node whose rows are added up.
    pub rows: NodeId,
    /// The group that the shards compute.
    pub partial: NodeId,
    path: Path,
    /// The columns that the nodes of the path must give, from the top down.
    needed: Vec<BTreeSet<Col>>,
    totals: Vec<Col>,
    keys: Vec<Col>,
    combining: Vec<Aggregate>,
    results: Vec<(Col, Expr)>,
}

#[derive(Clone, Default)]
struct Path {
    /// From the top down, each node with the input by which the path goes on.
    steps: Vec<(NodeId, NodeId)>,
    /// Whether an outer join may put NULLs in the place of the rows.
    is_padded: bool,
}

impl EarlyTotals {
    pub fn find(plan: &mut Plan, spreads: &mut Spreads, group: NodeId) -> Option<Self> {
        let Op::Group { input, keys, aggregates } = plan[group].op.clone() else { return None };
        let mut ends = Vec::new();
        find_paths(plan, spreads, input, Path::default(), &mut ends);
        ends.into_iter().find_map(|(path, rows)| Self::along(plan, spreads, path, rows, &keys, &aggregates))
    }

    fn along(
        plan: &mut Plan,
        spreads: &Spreads,
        path: Path,
        rows: NodeId,
        keys: &[Col],
        aggregates: &[Aggregate],
    ) -> Option<Self> {
        let definitions = path.definitions(plan);
        let nothing = plan.add(Op::Unit);
        let mut split = Split::new(plan, rows, nothing, &definitions);
        split.is_padded = path.is_padded;
        let mut unsplit = Vec::new();
        let mut results = Vec::new();
        for aggregate in aggregates {
            let can_be_split = aggregate.simple.as_ref().is_some_and(is_divisible)
                && path.leads_to_arguments(plan, &aggregate.call)
                && spreads.can_compute(plan, &aggregate.call.inline(&definitions));
            let is_extreme_of_constant = ignores_copies(aggregate) && !aggregate.call.inline(&definitions).reads_row();
            if can_be_split && !is_extreme_of_constant {
                add_split(plan, &mut split, aggregate.clone(), &mut results)?;
            } else if ignores_copies(aggregate) {
                unsplit.push(aggregate.clone());
            } else {
                return None;
            }
        }

        let mut wanted: BTreeSet<Col> = keys.iter().copied().collect();
        wanted.extend(unsplit.iter().flat_map(|aggregate| aggregate.call.columns()));
        let (needed, early_keys) = path.needs(plan, wanted);
        let totals = split.partial.iter().map(|aggregate| aggregate.column).collect();
        let partial = add_partial_group(plan, spreads, rows, early_keys, split.partial)?;
        results.splice(0..0, split.results);
        let combining = [split.combining, unsplit].concat();
        Some(Self { rows, partial, path, needed, totals, keys: keys.to_vec(), combining, results })
    }

    /// Adds the hub's step above the node that has all shards' totals. `place` gives the hub's node for each other input
    /// of a join.
    pub fn finish(self, plan: &mut Plan, totals: NodeId, mut place: impl FnMut(&mut Plan, NodeId) -> NodeId) -> NodeId {
        let mut top = totals;
        for (&(id, below), needed) in self.path.steps.iter().zip(&self.needed).rev() {
            let mut op = plan[id].op.clone().with_inputs(|input| if input == below { top } else { place(plan, input) });
            if let Op::Map { computed, .. } = &mut op {
                computed.retain(|(column, _)| needed.contains(column));
            }
            top = plan.push(Node { op, columns: needed.iter().chain(&self.totals).copied().collect() });
        }
        top = plan.add(Op::Group { input: top, keys: self.keys, aggregates: self.combining });
        // A result may be computed from an earlier one.
        for result in self.results {
            top = plan.map(top, vec![result]);
        }
        top
    }
}

/// Collects each path from `id` down to a node that is spread over shards.
fn find_paths(plan: &Plan, spreads: &mut Spreads, id: NodeId, path: Path, ends: &mut Vec<(Path, NodeId)>) {
    if spreads.on_shards(plan, id).is_some() {
        return ends.push((path, id));
    }
    let maps = path.steps.iter().filter(|(step, _)| matches!(plan[*step].op, Op::Map { .. })).count();
    let ways = match &plan[id].op {
        Op::Filter { input, .. } => vec![(*input, false)],
        Op::Map { input, .. } if maps < MOST_MAPS => vec![(*input, false)],
        Op::Join(join) if join.left == join.right => Vec::new(),
        Op::Join(join) if join.kind == JoinKind::Inner => vec![(join.left, false), (join.right, false)],
        Op::Join(join) if join.kind == JoinKind::Left => vec![(join.left, false), (join.right, true)],
        Op::Join(join) => vec![(join.left, false)],
        _ => Vec::new(),
    };
    for (below, pads) in ways {
        let mut longer = Path { is_padded: path.is_padded || pads, ..path.clone() };
        longer.steps.push((id, below));
        find_paths(plan, spreads, below, longer, ends);
    }
}

impl Path {
    /// What the maps compute, in terms of the columns below them all.
    fn definitions(&self, plan: &Plan) -> Vec<(Col, Expr)> {
        let mut definitions: Vec<(Col, Expr)> = Vec::new();
        for &(id, _) in self.steps.iter().rev() {
            let own = plan[id].op.computed().iter().map(|(column, value)| (*column, value.inline(&definitions)));
            definitions = own.chain(definitions.iter().cloned()).collect();
        }
        definitions
    }

    /// Whether all that the call reads comes from the end of the path.
    fn leads_to_arguments(&self, plan: &Plan, call: &Expr) -> bool {
        let mut call = call.clone();
        self.steps.iter().all(|&(id, below)| {
            call = call.inline(plan[id].op.computed());
            call.reads_only(&plan[below].columns)
        })
    }

    /// The columns that each step must give for the top to give `wanted`, and those that the end must give.
    fn needs(&self, plan: &Plan, mut wanted: BTreeSet<Col>) -> (Vec<BTreeSet<Col>>, BTreeSet<Col>) {
        let mut needed = Vec::new();
        for &(id, below) in &self.steps {
            needed.push(wanted.clone());
            wanted = match &plan[id].op {
                Op::Map { computed, .. } => {
                    wanted.iter().flat_map(|column| Expr::from(column).inline(computed).columns()).collect()
                }
                op => wanted.union(&op.reads()).copied().collect(),
            };
            wanted.retain(|column| plan[below].columns.contains(column));
        }
        (needed, wanted)
    }
}

fn is_divisible(call: &Simple) -> bool {
    !call.distinct && call.function != AggregateFunction::Dependent
}

fn ignores_copies(aggregate: &Aggregate) -> bool {
    if let Some(call) = &aggregate.simple {
        return !is_divisible(call) || matches!(call.function, AggregateFunction::Extreme { .. });
    }
    let kind = aggregate.parts.as_ref().map(|parts| &parts.kind);
    aggregate.direct.is_empty() && matches!(kind, Some(CallKind::Distinct | CallKind::CountDistinctRows))
}

/// Adds the two steps of an aggregate to `split`, and to `results` what has to be computed after those.
fn add_split(plan: &mut Plan, split: &mut Split, aggregate: Aggregate, results: &mut Vec<(Col, Expr)>) -> Option<()> {
    let call = aggregate.simple.clone()?;
    let result = aggregate.column;
    let mut add_part = |plan: &mut Plan, function: AggregateFunction, argument: Option<(Expr, Type)>, of: Type| {
        let column = plan.column(of);
        let simple = Some(Simple { function, argument, ..call.clone() });
        split.add(plan, Aggregate { column, simple, ..aggregate.clone() }).map(|()| column)
    };
    match call.function {
        AggregateFunction::Count => {
            // The sum of no counts is NULL.
            let count = add_part(plan, AggregateFunction::Count, call.argument.clone(), Type::bigint())?;
            results.push((result, Expr::new(sql!("coalesce($1, 0)"), [count])));
        }
        AggregateFunction::Variance { is_of_sample, is_root } => {
            let (value, of) = call.argument.clone()?;
            let numeric = plan.type_of(result).clone();
            let square = Expr::new(sql!("(CAST($1 AS numeric) * $1)"), [value]);
            let square_type = Type { equal_is_identical: of.equal_is_identical, ..numeric.clone() };
            let sums = [
                add_part(plan, AggregateFunction::Count, call.argument.clone(), Type::bigint())?,
                add_part(plan, AggregateFunction::Sum, call.argument.clone(), numeric.clone())?,
                add_part(plan, AggregateFunction::Sum, Some((square, square_type)), numeric)?,
            ];
            let mut formula = sql!("freshet.numeric_variance($1, $2, $3, $1 - {lost})", lost = i32::from(is_of_sample));
            if is_root {
                formula = sql!("freshet.numeric_deviation({formula})", formula);
            }
            results.push((result, Expr::new(formula, sums)));
        }
        _ => split.add(plan, aggregate)?,
    }
    Some(())
}

/// The shards' group. Gives `None` if rows cannot be grouped by one of the keys.
fn add_partial_group(
    plan: &mut Plan,
    spreads: &Spreads,
    mut input: NodeId,
    keys: BTreeSet<Col>,
    aggregates: Vec<Aggregate>,
) -> Option<NodeId> {
    let mut keys = Vec::from_iter(keys);
    if keys.iter().any(|&key| plan.type_of(key).equals.is_none()) {
        return None;
    }
    if keys.is_empty() {
        // A group without keys would have a row even on a shard that has none.
        keys.push(plan.compute(&mut input, Expr::boolean(true), &Type::boolean()));
    }
    let mut columns = keys.clone();
    columns.extend(aggregates.iter().map(|aggregate| aggregate.column));
    // The hub may tell `1.0` from `1.00`, so their rows are added up apart.
    let with_spellings: Vec<Col> = keys.iter().copied().filter(|&key| !plan.type_of(key).equal_is_identical).collect();
    if !with_spellings.is_empty() {
        keys.push(plan.compute(&mut input, Expr::image(&with_spellings), &Type::image()));
    }
    let is_computable = aggregates.iter().all(|aggregate| spreads.can_compute(plan, &aggregate.call));
    is_computable.then(|| plan.push(Node { op: Op::Group { input, keys, aggregates }, columns }))
}
