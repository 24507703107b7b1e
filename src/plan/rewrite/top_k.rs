//! Turns a filter on a ranking into a top-k.
//!
//! A window stores all its rows, and a new first row changes the rank of every other. But `rank() <= 3` needs only the
//! first rows of each partition. So `filter(window(rows))` becomes `window(top 3 of rows)`, and the window then
//! numbers just those few.

use crate::plan::{Col, Expr, NodeId, Op, Order, Plan, Ranking, Reach, TopK, Window};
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
    let rankings = only_rankings(&window)?;
    let (position, bound) = tightest_bound(&conditions, &rankings)?;
    if bound.is_whole_condition {
        conditions.remove(position);
    }

    let mut over = window.over.clone();
    if bound.ranking == Ranking::RowNumber {
        over.order.extend(window.ties.iter().cloned());
    }
    let top = plan.add(Op::TopK(TopK { input: window.input, over, ranking: bound.ranking, count: bound.count }));
    let ranked = if every_ranking_is_one(&bound, &rankings) {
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

/// The window's functions, if all are rankings. Any other function may read rows that a top-k would drop.
fn only_rankings(window: &Window) -> Option<Vec<(Col, Ranking)>> {
    let mut rankings = Vec::new();
    for call in &window.calls {
        let Reach::Ranking(ranking) = call.reach else { return None };
        rankings.push((call.column, ranking));
    }
    Some(rankings)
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
