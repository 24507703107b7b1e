//! Turns an aggregate over a whole partition into a group that is joined back to its rows.
//!
//! `min(day) OVER (PARTITION BY shop)` becomes `rows JOIN (SELECT shop, min(day) FROM rows GROUP BY shop)`. A change
//! that leaves a shop's minimum alone then reads none of the shop's other rows.
//!
//! The join gives each row once, so it can move above any operator that does not read the aggregates. It does, and a
//! window or a top-k there neither stores them nor sees them change.

use super::rebuild;
use crate::plan::{Aggregate, Col, Expr, Join, JoinKind, NodeId, Op, Plan, Window, WindowKind};
use crate::sql::Type;
use std::collections::BTreeSet;

pub fn replace_totals(plan: &mut Plan) {
    let mut joins = JoinsBack::default();
    rebuild(plan, |plan, id| {
        let op = plan[id].op.clone();
        let is_affected = totals_of(&op).is_some() || joins.passable_below(plan, &op).is_some();
        is_affected.then(|| joins.add(plan, op))
    });
}

/// The operator as a window of totals, with those as aggregates.
pub(super) fn totals_of(op: &Op) -> Option<(&Window, Vec<Aggregate>)> {
    let Op::Window(window) = op else { return None };
    let mut aggregates = Vec::new();
    for call in &window.calls {
        let WindowKind::Total(aggregate) = &call.kind else { return None };
        aggregates.push(Aggregate::clone(aggregate));
    }
    Some((window, aggregates))
}

/// The joins that this rewrite has added.
#[derive(Default)]
struct JoinsBack(BTreeSet<NodeId>);

impl JoinsBack {
    /// Adds the operator below all the joins that can pass it.
    fn add(&mut self, plan: &mut Plan, op: Op) -> NodeId {
        let join = if let Some(join) = self.passable_below(plan, &op) {
            let left = self.add(plan, op.with_inputs(|_| join.left));
            Join { left, ..join }
        } else if let Some((window, aggregates)) = totals_of(&op) {
            join_to_group(plan, window, aggregates)
        } else {
            return plan.add(op);
        };
        let id = plan.add(Op::Join(join));
        self.0.insert(id);
        id
    }

    /// The operator's input, if that is a join which can move above the operator.
    fn passable_below(&self, plan: &Plan, op: &Op) -> Option<Join> {
        if !matches!(op, Op::Filter { .. } | Op::Map { .. } | Op::Window(_) | Op::TopK(_)) {
            return None;
        }
        let mut id = op.inputs()[0];
        // A map that computes nothing only chooses columns.
        while let Op::Map { input, computed } = &plan[id].op
            && computed.is_empty()
            && !plan.is_shared(id)
        {
            id = *input;
        }
        let Op::Join(join) = &plan[id].op else { return None };
        let reads_totals = op.reads().iter().any(|column| plan[join.right].columns.contains(column));
        let replaces_a_column = op.computed().iter().any(|(column, _)| plan[id].columns.contains(column));
        let can_pass = self.0.contains(&id) && !plan.is_shared(id) && !reads_totals && !replaces_a_column;
        can_pass.then(|| join.clone())
    }
}

fn join_to_group(plan: &mut Plan, window: &Window, aggregates: Vec<Aggregate>) -> Join {
    let input = window.input;
    plan.share(input);
    let mut outputs: Vec<(Col, Expr)> = aggregates.iter().map(|total| (total.column, total.column.into())).collect();
    plan.window_totals.extend(aggregates.iter().map(|total| total.column));
    let mut on = Vec::new();
    let mut nullable = Vec::new();
    for &key in &window.over.partition {
        let of = plan.type_of(key).clone();
        let copy = plan.column(of.clone());
        outputs.push((copy, key.into()));
        if plan.is_never_null(input, key) {
            on.push(Expr::equal(key, copy, &of));
        } else {
            on.push(Expr::not_distinct(key, copy, &of));
            nullable.push(key);
        }
    }
    // No index serves a condition that lets NULLs match, so such keys are searched by their hash. The left side computes
    // it at once, so that the state table of a window above has it.
    let mut computed = Vec::new();
    if !nullable.is_empty() {
        let [left_hash, right_hash] = [Type::integer(), Type::integer()].map(|of| plan.column(of));
        computed.push((left_hash, Expr::key_hash(&nullable)));
        outputs.push((right_hash, Expr::key_hash(&nullable)));
        on.push(Expr::equal(left_hash, right_hash, &Type::integer()));
    }
    let group = plan.add(Op::Group { input, keys: window.over.partition.clone(), aggregates });
    let right = plan.project(group, outputs);
    // Even without a hash, this map lets the left side drop the columns that only the group reads.
    let left = plan.add(Op::Map { input, computed });
    Join { left, right, kind: JoinKind::Inner, on }
}
