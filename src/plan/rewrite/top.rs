//! A filter on a ranking, such as `rank() <= 3`, needs only the first rows of each partition.

use crate::plan::{Col, Expr, NodeId, Op, Order, Plan, Ranking, Reach, TopK, Window};
use crate::sql::sql;

pub fn replace_ranking(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Filter { input, mut conditions } = plan[id].op.clone() else { return None };
    let Op::Window(window) = plan[input].op.clone() else { return None };
    let ranking = |reach| if let Reach::Ranking(ranking) = reach { Some(ranking) } else { None };
    let rankings =
        window.calls.iter().map(|call| Some((call.column, ranking(call.reach)?))).collect::<Option<Vec<_>>>()?;
    let bounds = conditions
        .iter()
        .enumerate()
        .filter_map(|(index, condition)| Some((index, upper_bound(condition, &rankings)?)));
    let (index, Bound { ranking, count, is_all }) =
        bounds.min_by_key(|(_, bound)| bound.count).filter(|_| !plan.shared.contains(&input))?;
    if is_all {
        conditions.remove(index);
    }
    let mut over = window.over.clone();
    if ranking == Ranking::RowNumber {
        over.order.extend(window.ties.iter().cloned());
    }
    let top = plan.add(Op::TopK(TopK { input: window.input, over, ranking, count }));
    // Tied rows share the first rank, and differ in their row numbers only.
    let all_first =
        count == 1 && (ranking == Ranking::RowNumber || rankings.iter().all(|(_, it)| *it != Ranking::RowNumber));
    let ranked = match all_first {
        true => plan.map(
            top,
            rankings.iter().map(|(column, _)| (*column, Expr::constant(sql!("CAST(1 AS bigint)")))).collect(),
        ),
        false => plan.add(Op::Window(Window { input: top, ..window })),
    };
    Some(if conditions.is_empty() { ranked } else { plan.add(Op::Filter { input: ranked, conditions }) })
}

struct Bound {
    ranking: Ranking,
    count: i64,
    /// Whether the condition says no more than the bound.
    is_all: bool,
}

fn upper_bound(condition: &Expr, rankings: &[(Col, Ranking)]) -> Option<Bound> {
    let Expr::Compare(comparison, sides) = condition else { return None };
    let ranking =
        |side: usize| rankings.iter().find(|(column, _)| sides[side].as_column() == Some(*column)).map(|it| it.1);
    let side = (0..2).find(|&side| ranking(side).is_some())?;
    let limit = sides[1 - side].as_integer()?;
    let (count, is_all) = match (comparison.order, side) {
        (Order::Equal, _) => (limit, limit == 1),
        (Order::LessOrEqual, 0) | (Order::GreaterOrEqual, 1) => (limit, true),
        (Order::Less, 0) | (Order::Greater, 1) => (limit.saturating_sub(1), true),
        _ => return None,
    };
    (count > 0).then_some(Bound { ranking: ranking(side)?, count, is_all })
}
