//! Aggregates facts before they are joined to the dimension that groups them.
//!
//! ```sql
//! SELECT region, sum(price) FROM sales JOIN stores ON stores.id = store GROUP BY region
//! ```
//!
//! A store that moves to another region would take each of its sales along. So the sales are first added up by store,
//! and the store meets one total. The totals are then added up by region.
//!
//! The totals cost a state table and a step of each refresh, and a plan knows nothing of the tables' sizes. So they are
//! kept only where the query's form says that they are few, and all needed:
//!
//! - One dimension gives all the keys of the group. There is then one total for each of its rows. Totals by customer
//!   and product, or by customer and day, could be as many as the sales.
//! - The dimension has no filter, or is one table that is joined by its unique key.
//! - If the group has the dimension's key among its own, the totals double the result. The facts must then be one
//!   table.
//!
//! The query never computes `price / quantity` for a sale without a store. So for an argument that may raise an error,
//! a semi join first drops such sales.

use super::join_order::{Flattened, connect, inner_joins};
use super::partial_aggregates::Split;
use crate::plan::{AggregateFunction, Col, Expr, Join, JoinKind, NodeId, Op, Order, Plan};
use std::collections::BTreeSet;

/// Each map between the join and the group is inlined, which could double its expressions.
const MOST_MAPS: usize = 8;

/// A join of facts to a dimension, by equalities.
struct Star {
    facts: NodeId,
    dimension: NodeId,
    on: Vec<Expr>,
    /// `Inner` or `Left`.
    kind: JoinKind,
    is_dimension_left: bool,
}

pub fn replace_group(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Group { input, keys, aggregates } = plan[id].op.clone() else { return None };
    let (join, definitions) = below_maps(plan, input, MOST_MAPS)?;
    let mut labels = keys.clone();
    for aggregate in &aggregates {
        if aggregate.simple.as_ref()?.function == AggregateFunction::Dependent {
            labels.push(aggregate.column);
        }
    }
    let labelling: BTreeSet<Col> =
        labels.iter().flat_map(|&label| Expr::from(label).inline(&definitions).columns()).collect();
    let mut star = as_star(plan, join, &labelling)?;
    let total_keys = total_keys(plan, &mut star, &labelling)?;

    let mut split = Split::new(plan, star.facts, star.dimension, &definitions);
    split.is_padded = star.kind == JoinKind::Left && star.is_dimension_left;
    for aggregate in aggregates {
        split.add(plan, aggregate)?;
    }
    if split.partial.is_empty() {
        return None;
    }

    if split.may_raise && (star.kind == JoinKind::Inner || split.is_padded) {
        plan.share(star.dimension);
        let matched = Join { left: star.facts, right: star.dimension, kind: JoinKind::Semi, on: star.on.clone() };
        star.facts = plan.add(Op::Join(matched));
    }
    let mut totals = plan.add(Op::Group { input: star.facts, keys: total_keys, aggregates: split.partial });
    // The facts may themselves be a join to a nearer dimension.
    totals = replace_group(plan, totals).unwrap_or(totals);
    let (left, right) = if split.is_padded { (star.dimension, totals) } else { (totals, star.dimension) };
    let joined = plan.add(Op::Join(Join { left, right, kind: star.kind, on: star.on }));
    let mut computed = Vec::new();
    for label in labels {
        computed.extend(label.definition_in(&definitions).map(|value| (label, value.clone())));
    }
    let input = plan.map(joined, computed);
    let grouped = plan.add(Op::Group { input, keys, aggregates: split.combining });
    Some(plan.map(grouped, split.results))
}

/// The node below at most so many maps, and what the maps compute in terms of its columns.
fn below_maps(plan: &Plan, id: NodeId, most: usize) -> Option<(NodeId, Vec<(Col, Expr)>)> {
    match &plan[id].op {
        _ if plan.is_shared(id) => None,
        Op::Map { input, computed } if most > 0 => {
            let (bottom, below) = below_maps(plan, *input, most - 1)?;
            let own = computed.iter().map(|(column, value)| (*column, value.inline(&below)));
            Some((bottom, own.chain(below.iter().cloned()).collect()))
        }
        _ => Some((id, Vec::new())),
    }
}

/// Divides the join in two. The dimension is the inputs from which the group's keys read more than a join column.
fn as_star(plan: &mut Plan, id: NodeId, labelling: &BTreeSet<Col>) -> Option<Star> {
    let Op::Join(join) = plan[id].op.clone() else { return None };
    let Flattened { inputs, mut conditions } = match join.kind {
        JoinKind::Left => Flattened { inputs: vec![join.left, join.right], conditions: join.on },
        _ => inner_joins(plan, id)?,
    };
    let equated = conditions.iter().filter_map(Expr::as_equality).flat_map(|(first, second)| [first, second]);
    let join_columns: BTreeSet<Col> = equated.filter_map(Expr::as_column).collect();
    let labels: Vec<Col> = labelling.difference(&join_columns).copied().collect();
    let gives_label = |&input: &NodeId| labels.iter().any(|label| plan[input].columns.contains(label));
    let (dimension, facts): (Vec<NodeId>, Vec<NodeId>) = inputs.into_iter().partition(gives_label);
    let facts = joined_among_themselves(plan, facts, &mut conditions)?;
    let dimension = joined_among_themselves(plan, dimension, &mut conditions)?;
    Some(Star { facts, dimension, on: conditions, kind: join.kind, is_dimension_left: dimension == join.left })
}

/// The join of the inputs, if it needs no cross product. Takes its conditions from the list.
fn joined_among_themselves(plan: &mut Plan, inputs: Vec<NodeId>, conditions: &mut Vec<Expr>) -> Option<NodeId> {
    if inputs.len() <= 1 {
        return inputs.first().copied();
    }
    let columns: Vec<Col> = inputs.iter().flat_map(|&input| plan[input].columns.clone()).collect();
    let conditions = conditions.extract_if(.., |condition| condition.reads_only(&columns)).collect();
    let first_new = plan.size();
    let joined = connect(plan, Flattened { inputs, conditions });
    let is_product = |id: NodeId| matches!(&plan[id].op, Op::Join(join) if plan.equated(join).is_empty());
    (!(first_new..plan.size()).any(is_product)).then_some(joined)
}

/// The columns by which the facts are added up, if that is worth it. Makes each side of the join's equalities that
/// belongs to the facts one of those columns.
fn total_keys(plan: &mut Plan, star: &mut Star, labelling: &BTreeSet<Col>) -> Option<Vec<Col>> {
    let mut keys = Vec::new();
    let mut dimension_keys = Vec::new();
    for condition in &mut star.on {
        let compared = plan.compared(condition, star.facts, star.dimension)?;
        if compared.order != Order::Equal {
            return None;
        }
        let key = plan.compute(&mut star.facts, compared.left.clone(), &compared.left_type);
        *condition = condition.replace(&|part| (*part == compared.left).then(|| key.into()));
        if !keys.contains(&key) {
            keys.push(key);
        }
        dimension_keys.extend(compared.right.as_column());
    }

    let is_key_within =
        |id: NodeId, columns: &[Col]| plan.key(id).is_some_and(|key| key.iter().all(|column| columns.contains(column)));
    let is_exact_key = |column: &Col| keys.contains(column) && plan.type_of(*column).equal_is_identical;
    let labels_are_kept = labelling.iter().filter(|label| plan[star.facts].columns.contains(label)).all(is_exact_key);
    let is_one_table = |top: NodeId| plan.below(top).into_iter().all(|id| plan[id].op.inputs().len() < 2);
    let is_unique_table = is_one_table(star.dimension) && is_key_within(star.dimension, &dimension_keys);
    let doubles_result = keys.iter().chain(&dimension_keys).any(|key| labelling.contains(key));
    let is_worth_it =
        (is_unique_table || !is_filtered(plan, star.dimension)) && (is_one_table(star.facts) || !doubles_result);
    (!keys.is_empty() && labels_are_kept && is_worth_it && !is_key_within(star.facts, &keys)).then_some(keys)
}

fn is_filtered(plan: &Plan, top: NodeId) -> bool {
    let filters =
        |op: &Op| matches!(op, Op::Filter { .. } | Op::Join(Join { kind: JoinKind::Semi | JoinKind::Anti, .. }));
    plan.below(top).into_iter().any(|id| filters(&plan[id].op))
}
