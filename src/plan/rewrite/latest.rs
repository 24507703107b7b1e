//! Rows joined to the extreme of their own group are that group's first rows by rank. As a join, finding
//! the old extreme's rows takes a search of the input; as a top, they are stored.

use crate::plan::{AggregateFunction, Col, Expr, JoinKind, NodeId, Op, Over, Plan, Ranking, SortKey, TopK};
use crate::sql::sql;

/// A node as filters and maps over another: its columns and conditions in terms of that one's columns.
struct Chain {
    base: NodeId,
    definitions: Vec<(Col, Expr)>,
    conditions: Vec<Expr>,
}

/// Inlining a long chain could double its expressions at each step.
const LONGEST_CHAIN: usize = 12;

fn chain(plan: &Plan, id: NodeId, length: usize) -> Chain {
    let (input, computed, conditions) = match &plan[id].op {
        _ if length == 0 || plan.shared.contains(&id) => (None, &[][..], &[][..]),
        Op::Map { input, computed } => (Some(*input), &computed[..], &[][..]),
        Op::Filter { input, conditions } => (Some(*input), &[][..], &conditions[..]),
        _ => (None, &[][..], &[][..]),
    };
    let Some(input) = input else { return Chain { base: id, definitions: Vec::new(), conditions: Vec::new() } };
    let mut below = chain(plan, input, length - 1);
    below.conditions.extend(conditions.iter().map(|it| it.inline(&below.definitions)).collect::<Vec<_>>());
    let added: Vec<_> = computed.iter().map(|(column, value)| (*column, value.inline(&below.definitions))).collect();
    below.definitions.splice(..0, added);
    below
}

pub fn replace_join(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Join(join) = plan[id].op.clone() else { return None };
    match join.kind {
        JoinKind::Inner => {
            replace(plan, join.left, join.right, &join.on).or_else(|| replace(plan, join.right, join.left, &join.on))
        }
        JoinKind::Semi => replace(plan, join.left, join.right, &join.on),
        _ => None,
    }
}

fn replace(plan: &mut Plan, rows: NodeId, extremes: NodeId, on: &[Expr]) -> Option<NodeId> {
    let above = chain(plan, extremes, LONGEST_CHAIN);
    let Op::Group { input, keys, aggregates } = plan[above.base].op.clone() else { return None };
    let [aggregate] = &aggregates[..] else { return None };
    let simple = aggregate.simple.clone()?;
    let (AggregateFunction::Extreme { beats, .. }, (argument, _)) = (simple.function, simple.argument?) else {
        return None;
    };
    let (own, grouped) = (chain(plan, rows, LONGEST_CHAIN), chain(plan, input, LONGEST_CHAIN));
    let (base, same) = common_base(plan, own.base, grouped.base)?;
    let of_group = |value: &Expr| value.inline(&grouped.definitions).inline(&same);
    let mut rest: Vec<Expr> = on.iter().map(|it| it.inline(&above.definitions).inline(&own.definitions)).collect();
    // Each column of the group must be equated with the row's own value of it.
    let values: Vec<(Col, Expr)> =
        keys.iter().map(|&key| (key, of_group(&key.into()))).chain([(aggregate.column, of_group(&argument))]).collect();
    for (column, value) in &values {
        let is_link = |(a, b): (&Expr, &Expr)| [(a, b), (b, a)].contains(&(&column.into(), value));
        rest.remove(rest.iter().position(|it| it.as_equality().is_some_and(is_link))?);
    }
    let shared: Vec<Expr> = grouped.conditions.iter().map(|it| it.inline(&same)).collect();
    if !shared.iter().all(|it| own.conditions.contains(it)) {
        return None;
    }
    let known = values.iter().map(|(_, value)| Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [value.clone()]));
    let mut input = plan.filter(base, shared.iter().cloned().chain(known).collect());
    let mut columns: Vec<Col> =
        values.iter().map(|(it, value)| plan.compute(&mut input, value.clone(), &plan.type_of(*it).clone())).collect();
    let copies: Vec<(Col, Expr)> =
        values.iter().zip(&columns).map(|((column, _), copy)| (*column, copy.into())).collect();
    let order = vec![SortKey { column: columns.pop()?, operator: beats, nulls_first: false }];
    let top = Op::TopK(TopK { input, over: Over { partition: Vec::new(), order }, ranking: Ranking::Rank, count: 1 });
    let top = plan.add(top.with_keys(&columns));
    rest.extend(above.conditions.into_iter().chain(own.conditions.into_iter().filter(|it| !shared.contains(it))));
    let kept = plan.filter(top, rest.iter().map(|it| it.inline(&copies)).collect());
    let outputs =
        [(rows, &own.definitions), (extremes, &above.definitions)].into_iter().flat_map(|(side, definitions)| {
            plan[side].columns.iter().map(|&column| (column, Expr::from(column).inline(definitions).inline(&copies)))
        });
    let outputs = outputs.collect();
    Some(plan.project(kept, outputs))
}

/// One node with the columns of both, and the second's columns in terms of its own.
fn common_base(plan: &mut Plan, first: NodeId, second: NodeId) -> Option<(NodeId, Vec<(Col, Expr)>)> {
    match (plan[first].op.clone(), plan[second].op.clone()) {
        _ if first == second => Some((first, Vec::new())),
        (Op::Scan { source, mut names }, Op::Scan { source: other, names: wanted }) if source == other => {
            let mut same = Vec::new();
            for (column, name) in wanted {
                match names.iter().find(|(_, it)| *it == name) {
                    Some((known, _)) => same.push((column, known.into())),
                    None => names.push((column, name)),
                }
            }
            Some((plan.add(Op::Scan { source, names }), same))
        }
        _ => None,
    }
}
