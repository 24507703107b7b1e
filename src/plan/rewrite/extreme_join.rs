//! Turns a join of rows to the extreme of their own group into a top-k.
//!
//! ```sql
//! SELECT * FROM prices JOIN (SELECT product, max(at) AS at FROM prices GROUP BY product) latest USING (product, at)
//! ```
//!
//! When a product gets a newer price, the join would have to search `prices` for the rows of the old maximum. But the
//! result is just the rows of rank 1 over `PARTITION BY product ORDER BY at DESC`, and a top-k stores those.
//!
//! Both sides may have filters and maps. So each is first written in terms of the node at its bottom, and the two are
//! then compared.

use crate::plan::{AggregateFunction, Col, Expr, JoinKind, NodeId, Op, Over, Plan, Ranking, SortKey, TopK};
use crate::sql::{Sql, sql};

/// Inlining a long chain could double its expressions at each step.
const LONGEST_CHAIN: usize = 12;

/// A node as filters and maps over a `base`. The definitions and conditions read only the columns of the base.
struct Chain {
    top: NodeId,
    base: NodeId,
    definitions: Vec<(Col, Expr)>,
    conditions: Vec<Expr>,
}

/// A group whose only aggregate is a `min`, a `max` or their like.
struct ExtremeGroup {
    input: NodeId,
    keys: Vec<Col>,
    result: Col,
    argument: Expr,
    beats: Sql,
}

/// A join that can become a top-k.
struct ExtremeJoin {
    /// The side that has the rows.
    rows: Chain,
    /// The side that has the group.
    extremes: Chain,
    /// The node that both sides read.
    base: NodeId,
    /// The conditions that choose the rows of the base that are grouped.
    grouped_if: Vec<Expr>,
    /// Each key of the group, and last its extreme, with what a row of the base has for it.
    values: Vec<(Col, Expr)>,
    beats: Sql,
    /// The join's conditions, less those that equate the values.
    other_conditions: Vec<Expr>,
}

pub fn replace_join(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Join(join) = plan[id].op.clone() else { return None };
    let found = match join.kind {
        JoinKind::Inner => recognize(plan, join.left, join.right, &join.on)
            .or_else(|| recognize(plan, join.right, join.left, &join.on)),
        JoinKind::Semi => recognize(plan, join.left, join.right, &join.on),
        _ => None,
    };
    as_top_k(plan, found?)
}

fn recognize(plan: &mut Plan, rows: NodeId, extremes: NodeId, on: &[Expr]) -> Option<ExtremeJoin> {
    let extremes = chain(plan, extremes, LONGEST_CHAIN);
    let group = extreme_group(&plan[extremes.base].op)?;
    let rows = chain(plan, rows, LONGEST_CHAIN);
    let grouped = chain(plan, group.input, LONGEST_CHAIN);
    let (base, renamed) = common_base(plan, rows.base, grouped.base)?;

    let over_base = |value: &Expr| value.inline(&grouped.definitions).inline(&renamed);
    let mut values: Vec<(Col, Expr)> = group.keys.iter().map(|&key| (key, over_base(&key.into()))).collect();
    values.push((group.result, over_base(&group.argument)));

    // The join must equate each column of the group with the row's own value for it.
    let mut other_conditions: Vec<Expr> =
        on.iter().map(|condition| condition.inline(&extremes.definitions).inline(&rows.definitions)).collect();
    for (column, value) in &values {
        let position = other_conditions.iter().position(|condition| equates(condition, &column.into(), value))?;
        other_conditions.remove(position);
    }

    // Each of the joined rows must be among those that are grouped.
    let grouped_if: Vec<Expr> = grouped.conditions.iter().map(|condition| condition.inline(&renamed)).collect();
    if !grouped_if.iter().all(|condition| rows.conditions.contains(condition)) {
        return None;
    }
    Some(ExtremeJoin { rows, extremes, base, grouped_if, values, beats: group.beats, other_conditions })
}

fn as_top_k(plan: &mut Plan, join: ExtremeJoin) -> Option<NodeId> {
    let ExtremeJoin { rows, extremes, base, grouped_if, values, beats, mut other_conditions } = join;

    // The equalities of the join let no NULL through.
    let mut conditions = grouped_if.clone();
    conditions.extend(values.iter().map(|(_, value)| Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [value.clone()])));
    let mut input = plan.filter(base, conditions);

    // The rows' own values now stand in for the columns of the group.
    let mut keys = Vec::new();
    let mut stand_ins: Vec<(Col, Expr)> = Vec::new();
    for (column, value) in values {
        let of = plan.type_of(column).clone();
        let own = plan.compute(&mut input, value, &of);
        keys.push(own);
        stand_ins.push((column, own.into()));
    }
    let extreme = keys.pop()?;
    let over =
        Over { partition: Vec::new(), order: vec![SortKey { column: extreme, operator: beats, nulls_first: false }] };
    let top = plan.add(Op::TopK(TopK { input, over, ranking: Ranking::Rank, count: 1 }).with_keys(&keys));

    other_conditions.extend(extremes.conditions.iter().cloned());
    other_conditions.extend(rows.conditions.iter().filter(|condition| !grouped_if.contains(condition)).cloned());
    let filtered = plan.filter(top, other_conditions.iter().map(|condition| condition.inline(&stand_ins)).collect());

    let mut outputs = Vec::new();
    for side in [rows, extremes] {
        for &column in &plan[side.top].columns {
            outputs.push((column, Expr::from(column).inline(&side.definitions).inline(&stand_ins)));
        }
    }
    Some(plan.project(filtered, outputs))
}

/// Follows at most `length` filters and maps down from `top`.
fn chain(plan: &Plan, top: NodeId, length: usize) -> Chain {
    let may_go_on = length > 0 && !plan.is_shared(top);
    match &plan[top].op {
        Op::Filter { input, conditions } if may_go_on => {
            let mut below = chain(plan, *input, length - 1);
            below.conditions.extend(conditions.iter().map(|condition| condition.inline(&below.definitions)));
            Chain { top, ..below }
        }
        Op::Map { input, computed } if may_go_on => {
            let below = chain(plan, *input, length - 1);
            // The map's own definitions come first, because they replace those of the same columns below.
            let mut definitions: Vec<(Col, Expr)> =
                computed.iter().map(|(column, value)| (*column, value.inline(&below.definitions))).collect();
            definitions.extend(below.definitions);
            Chain { top, definitions, ..below }
        }
        _ => Chain { top, base: top, definitions: Vec::new(), conditions: Vec::new() },
    }
}

fn extreme_group(op: &Op) -> Option<ExtremeGroup> {
    let Op::Group { input, keys, aggregates } = op else { return None };
    let [aggregate] = &aggregates[..] else { return None };
    let simple = aggregate.simple.clone()?;
    let AggregateFunction::Extreme { beats, .. } = simple.function else { return None };
    let (argument, _) = simple.argument?;
    Some(ExtremeGroup { input: *input, keys: keys.clone(), result: aggregate.column, argument, beats })
}

fn equates(condition: &Expr, first: &Expr, second: &Expr) -> bool {
    let sides = condition.as_equality();
    sides == Some((first, second)) || sides == Some((second, first))
}

/// One node with the columns of both, if they are the same node or scans of the same table. Also gives that node's
/// column for each column of `second` that has another number there.
fn common_base(plan: &mut Plan, first: NodeId, second: NodeId) -> Option<(NodeId, Vec<(Col, Expr)>)> {
    if first == second {
        return Some((first, Vec::new()));
    }
    let Op::Scan { source, mut names } = plan[first].op.clone() else { return None };
    let Op::Scan { source: second_source, names: second_names } = plan[second].op.clone() else { return None };
    if source != second_source {
        return None;
    }
    let mut renamed = Vec::new();
    for (column, name) in second_names {
        match names.iter().find(|(_, known_name)| *known_name == name) {
            Some((known, _)) => renamed.push((column, known.into())),
            None => names.push((column, name)),
        }
    }
    Some((plan.add(Op::Scan { source, names }), renamed))
}
