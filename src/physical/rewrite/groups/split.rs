//! Makes one part of a group for each need of its aggregates, and puts the parts together.
//!
//! The parts are the branches of a union, each with NULL in the columns of the others. A plain group above makes one
//! row of the few that a key has. Unlike a join, that needs no care for NULL keys, or for a key that a part lacks.
//! For `sum(price), mode() WITHIN GROUP (ORDER BY currency)` by city:
//!
//! ```text
//! part                city   sum    currency
//! running values      Oslo   35     NULL
//! mode                Oslo   NULL   NOK
//! ```

use super::needs::{Call, Need, need_of};
use super::part::{Part, PartInput};
use super::{distinct_values, first_rows, percentiles};
use crate::physical::rewrite::accumulate::with_running_values;
use crate::plan::{Aggregate, AggregateFunction, Col, Expr, NodeId, Op, Plan};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// A group with more aggregates or parts stays whole. The union would be too wide, or the tables too many.
const MOST_AGGREGATES: usize = 300;
const MOST_PARTS: usize = 64;

/// A group also stays whole if the plan would outgrow this many nodes with every other group split alike, as with
/// many grouping sets. A part has about this many nodes.
const MOST_NODES: usize = 2000;
const NODES_PER_PART: usize = 6;

/// The aggregates that have one need.
struct Bundle {
    need: Need,
    aggregates: Vec<Aggregate>,
}

pub fn replace_group(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Group { input, keys, aggregates } = plan[id].op.clone() else { return None };
    if aggregates.iter().all(|aggregate| aggregate.simple.is_some()) {
        return Some(with_running_values(plan, input, &keys, &aggregates));
    }
    let bundles = bundles(plan, &keys, &aggregates);
    let reads_every_row =
        |bundle: &Bundle| bundle.need == Need::EveryRow && common_filter(&bundle.aggregates).is_none();
    if bundles.iter().all(reads_every_row) || is_too_large(plan, aggregates.len(), bundles.len()) {
        return None;
    }

    let mut parts = Vec::new();
    for bundle in &bundles {
        parts.push(add_part(plan, input, &keys, bundle));
    }
    // A group has a row even if `FILTER` leaves out all its rows.
    if !keys.is_empty() && parts.iter().all(|part| !part.has_every_key) {
        parts.push(add_part(plan, input, &keys, &Bundle { need: Need::RunningValues, aggregates: Vec::new() }));
    }
    if parts.len() > 1 {
        plan.share(input);
    }
    Some(put_together(plan, keys, parts))
}

fn bundles(plan: &Plan, keys: &[Col], aggregates: &[Aggregate]) -> Vec<Bundle> {
    let needs: Vec<Need> = aggregates.iter().map(|aggregate| need_of(plan, aggregate)).collect();
    let reread = columns_reread(keys, aggregates, &needs);
    let mut bundles: Vec<Bundle> = Vec::new();
    for (aggregate, mut need) in aggregates.iter().zip(needs) {
        if reread.as_ref().is_some_and(|columns| comes_for_free(aggregate, columns)) {
            need = Need::EveryRow;
        }
        match bundles.iter_mut().find(|bundle| bundle.need == need) {
            Some(bundle) => bundle.aggregates.push(aggregate.clone()),
            None => bundles.push(Bundle { need, aggregates: vec![aggregate.clone()] }),
        }
    }
    bundles
}

/// The columns whose change makes a refresh read all the rows of the group, if some aggregates need those.
fn columns_reread(keys: &[Col], aggregates: &[Aggregate], needs: &[Need]) -> Option<BTreeSet<Col>> {
    let mut opaque = Vec::new();
    for (aggregate, need) in aggregates.iter().zip(needs) {
        if *need == Need::EveryRow {
            opaque.push(aggregate.clone());
        }
    }
    if opaque.is_empty() || common_filter(&opaque).is_some() {
        return None;
    }
    Some(opaque.iter().flat_map(|aggregate| aggregate.call.columns()).chain(keys.iter().copied()).collect())
}

/// Whether the aggregate can only change when its group is read anyway, so that state of its own would save nothing.
fn comes_for_free(aggregate: &Aggregate, reread: &BTreeSet<Col>) -> bool {
    match aggregate.simple.as_ref().map(|simple| &simple.function) {
        Some(AggregateFunction::Dependent) => true,
        // Computed from the rows, its result would depend on their order.
        Some(AggregateFunction::Totals { of_floats: true, .. }) => false,
        _ => aggregate.call.columns().is_subset(reread),
    }
}

/// A condition outside of which no row matters to any of these aggregates, if each has a `FILTER`.
fn common_filter(aggregates: &[Aggregate]) -> Option<Expr> {
    let mut conditions = Vec::new();
    for aggregate in aggregates {
        let call = Call::of(aggregate).filter(|call| call.parts.is_null_without_rows)?;
        conditions.push(call.filter()?);
    }
    let parameters = (1..=conditions.len()).map(|number| Sql::parameters([number]));
    Some(Expr::Sql(sql!("({any})", any = Sql::join(parameters, " OR ")), conditions))
}

fn is_too_large(plan: &Plan, aggregates: usize, parts: usize) -> bool {
    let groups = plan.below(plan.root).into_iter().filter(|&id| matches!(plan[id].op, Op::Group { .. })).count();
    aggregates > MOST_AGGREGATES || parts > MOST_PARTS || groups * parts * NODES_PER_PART > MOST_NODES
}

fn add_part(plan: &mut Plan, input: NodeId, keys: &[Col], Bundle { need, aggregates }: &Bundle) -> Part {
    // Pruning leaves this map only the columns that the part reads.
    let node = plan.add(Op::Map { input, computed: Vec::new() });
    let filter = match need {
        Need::RunningValues | Need::DistinctValues(_) => None,
        Need::DistinctCount { filter, .. }
        | Need::FirstRows { filter, .. }
        | Need::Mode { filter, .. }
        | Need::Ranks { filter, .. } => filter.clone(),
        Need::EveryRow => common_filter(aggregates),
    };
    let input = PartInput { node, keys, has_every_row: true }.filtered(plan, filter);
    match need {
        Need::RunningValues => Part::finished(with_running_values(plan, node, keys, aggregates), aggregates, true),
        Need::DistinctValues(values) => distinct_values::of_distinct_values(plan, input, values, aggregates),
        Need::DistinctCount { values, .. } => distinct_values::distinct_count(plan, input, values, aggregates),
        Need::FirstRows { order, .. } => first_rows::arrays(plan, input, order, aggregates),
        Need::Mode { value, .. } => distinct_values::mode(plan, input, value, aggregates),
        Need::Ranks { value, .. } => percentiles::percentiles(plan, input, value, aggregates),
        Need::EveryRow => {
            let rows = plan.add(Op::Group { input: input.node, keys: keys.to_vec(), aggregates: aggregates.clone() });
            Part::finished(rows, aggregates, input.has_every_row)
        }
    }
}

fn put_together(plan: &mut Plan, keys: Vec<Col>, parts: Vec<Part>) -> NodeId {
    let input = match &parts[..] {
        [only] if only.is_finished => return only.rows,
        [only] => only.rows,
        _ => union_of(plan, &keys, &parts),
    };
    let aggregates = parts.into_iter().flat_map(|part| part.aggregates).collect();
    plan.add(Op::Group { input, keys, aggregates })
}

fn union_of(plan: &mut Plan, keys: &[Col], parts: &[Part]) -> NodeId {
    let own_columns = |part: &Part| part.aggregates.iter().flat_map(|aggregate| aggregate.call.columns()).collect();
    let columns_by_part: Vec<BTreeSet<Col>> = parts.iter().map(own_columns).collect();
    let mut inputs = Vec::new();
    for (part, own) in parts.iter().zip(&columns_by_part) {
        let mut outputs: Vec<(Col, Expr)> = keys.iter().map(|&key| (key, key.into())).collect();
        for &column in columns_by_part.iter().flatten() {
            let value = if own.contains(&column) { column.into() } else { Expr::null(plan.type_of(column)) };
            outputs.push((column, value));
        }
        inputs.push(plan.project(part.rows, outputs));
    }
    plan.add(Op::Union { inputs })
}
