//! Turns a filter on a ranking into a top-k.
//!
//! A window stores all its rows, and a new first row changes the rank of every other. But `rank() <= 3` needs only the
//! first rows of each partition. So `filter(window(rows))` becomes `window(top 3 of rows)`, and the window then
//! numbers just those few. If the window also has a `lead`, the top has one row more, and the filter stays.

use super::window_totals::totals_of;
use crate::plan::{AggregateFunction, Col, Expr, NodeId, Op, Order, Over, Plan, Ranking, SortKey, TopK, Window};
use crate::sql::sql;

/// What a condition says about a ranking: that it is at most `count`.
struct Bound {
    ranking: Ranking,
    count: i64,
    /// Whether the condition says no more than that. `rank() = 2` says more.
    is_whole_condition: bool,
}

pub fn replace_ranking(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Filter { input, mut conditions } = plan[id].op.clone() else { return None };
    let Op::Window(window) = plan[input].op.clone() else { return None };
    if plan.is_shared(input) {
        return None;
    }
    let rankings: Vec<(Col, Ranking)> =
        window.calls.iter().filter_map(|call| Some((call.column, call.as_ranking()?))).collect();
    let (position, bound) = tightest_bound(&conditions, &rankings)?;
    let (ranking, count) = rows_needed(&window, &bound)?;
    if bound.is_whole_condition && (ranking, count) == (bound.ranking, bound.count) {
        conditions.remove(position);
    }

    let mut over = window.over.clone();
    if ranking == Ranking::RowNumber {
        over.order.extend(window.ties.iter().cloned());
    }
    let top = plan.add(Op::TopK(TopK { input: window.input, over, ranking, count }));
    let ranked = if rankings.len() == window.calls.len() && every_ranking_is_one(&bound, &rankings) {
        let ones = rankings.iter().map(|(column, _)| (*column, Expr::constant(sql!("CAST(1 AS bigint)"))));
        plan.map(top, ones.collect())
    } else {
        plan.add(Op::Window(Window { input: top, ..window }))
    };
    if conditions.is_empty() {
        return Some(ranked);
    }
    Some(plan.add(Op::Filter { input: ranked, conditions }))
}

/// A filter such as `at = max(at) OVER (PARTITION BY id)` keeps the rows that have the first rank by `at`.
pub fn replace_extreme(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Filter { input, conditions } = plan[id].op.clone() else { return None };
    let (window, aggregates) = totals_of(&plan[input].op)?;
    let [aggregate] = &aggregates[..] else { return None };
    let simple = aggregate.simple.clone()?;
    let AggregateFunction::Extreme { beats, .. } = simple.function else { return None };
    let column = simple.argument?.0.as_column()?;
    let (own, extreme) = (Expr::from(column), Expr::from(aggregate.column));
    let is_equated =
        |condition: &Expr| [Some((&own, &extreme)), Some((&extreme, &own))].contains(&condition.as_equality());
    let of = plan.type_of(column);
    let can_stand_in = of.equal_is_identical && of == plan.type_of(aggregate.column);
    if plan.is_shared(input) || !can_stand_in || !conditions.iter().any(is_equated) {
        return None;
    }

    let order = vec![SortKey { column, operator: beats, nulls_first: false }];
    let over = Over { partition: window.over.partition.clone(), order };
    let rows = window.input;
    let not_null = plan.filter(rows, vec![Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [column])]);
    let top = plan.add(Op::TopK(TopK { input: not_null, over, ranking: Ranking::Rank, count: 1 }));
    let input = plan.map(top, vec![(aggregate.column, own)]);
    Some(plan.add(Op::Filter { input, conditions }))
}

/// The first rows from which the window's calls can be computed for the rows within the bound, as a ranking and a count.
fn rows_needed(window: &Window, bound: &Bound) -> Option<(Ranking, i64)> {
    let mut ahead = 0;
    let mut reads_peers = false;
    for call in window.calls.iter().filter(|call| call.as_ranking().is_none()) {
        ahead = ahead.max(call.steps_ahead()?);
        reads_peers |= call.reach()?.reads_peers;
    }
    let is_enough = match bound.ranking {
        Ranking::RowNumber => !reads_peers,
        Ranking::Rank | Ranking::DenseRank => ahead == 0,
    };
    // No ranking is lower than `dense_rank`, and each of its steps is a whole group of peers.
    let ranking = if is_enough { bound.ranking } else { Ranking::DenseRank };
    Some((ranking, bound.count.saturating_add(ahead)))
}

/// The bound with the lowest count, and the position of its condition.
fn tightest_bound(conditions: &[Expr], rankings: &[(Col, Ranking)]) -> Option<(usize, Bound)> {
    let mut bounds = Vec::new();
    for (position, condition) in conditions.iter().enumerate() {
        if let Some(bound) = upper_bound(condition, rankings) {
            bounds.push((position, bound));
        }
    }
    bounds.into_iter().min_by_key(|(_, bound)| bound.count)
}

fn upper_bound(condition: &Expr, rankings: &[(Col, Ranking)]) -> Option<Bound> {
    let Expr::Compare(comparison, sides) = condition else { return None };
    let ranking_in = |side: &Expr| side.as_column()?.definition_in(rankings).copied();
    let (ranking, order, limit) = match ranking_in(&sides[0]) {
        Some(ranking) => (ranking, comparison.order, sides[1].as_integer()?),
        None => (ranking_in(&sides[1])?, comparison.order.mirrored(), sides[0].as_integer()?),
    };
    let count = match order {
        Order::Equal | Order::LessOrEqual => limit,
        Order::Less => limit - 1,
        Order::Greater | Order::GreaterOrEqual => return None,
    };
    if count < 1 {
        return None;
    }
    Some(Bound { ranking, count, is_whole_condition: order != Order::Equal || limit == 1 })
}

/// Whether each function gives 1 for every row within the bound. Tied rows share the first rank, and differ only in
/// their row numbers.
fn every_ranking_is_one(bound: &Bound, rankings: &[(Col, Ranking)]) -> bool {
    let keeps_ties = bound.ranking != Ranking::RowNumber;
    let numbers_rows = rankings.iter().any(|(_, ranking)| *ranking == Ranking::RowNumber);
    bound.count == 1 && !(keeps_ties && numbers_rows)
}
