//! As-of join. With f(A, B) the join, and B₀ = B − ΔB:
//!
//! ```text
//! Δf(A, B) = f(ΔA, B)  +  f(T − ΔA, N) − f(T − ΔA, N − ΔB)
//! ```
//!
//! N is the right rows at each changed time, and at the times just before and after it. T is the left rows from each
//! changed time up to the next time in N. A row of T finds its old and its new right row in N. Any other left row may
//! find a wrong one there, but the same in both terms.
//!
//! Take rates from the days 1, 10 and 20, and a new rate from day 5. N is the rates of the days 1, 5 and 10, and T is
//! the sales of the days 5 to 9. Those lose the rate of day 1, and get that of day 5.

use crate::delta::clauses::{as_input, both_equal, subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::nearest;
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::physical::AsOfSearch;
use crate::plan::{AsOf, Col, NodeId, Plan, SortKey};
use crate::sql::{Sql, sql};

/// Queries for N and T. Each may have more rows than it must.
struct Neighbourhood {
    right: Sql,
    left: Sql,
}

pub fn refresh(context: &mut RuleContext, id: NodeId, search: &AsOfSearch) -> Result<NodeChange> {
    let plan = context.plan;
    let as_of = &search.as_of;
    let columns = &plan[id].columns;
    context.compute_change(as_of.left)?;
    context.compute_change(as_of.right)?;
    let left_change = context.change(as_of.left);

    let mut terms = Vec::new();
    if let Some(left_change) = &left_change {
        let right = context.searched(&search.in_right)?;
        if context.has_long_scan() {
            terms.push(nearest::by_merge(plan, as_of, columns, Some(sql!("w")), left_change, &right));
        } else {
            terms.push(nearest::by_search(plan, as_of, weighted(columns, sql!("w")), left_change, &right));
        }
    }
    let Some(right_change) = context.change(as_of.right) else {
        return Ok(terms.pop().map_or(NodeChange::None, NodeChange::Query));
    };

    let near = neighbourhood(context, id, search, &right_change)?;
    let left_columns = &plan[as_of.left].columns;
    let mut old_left = vec![with_weight(left_columns, sql!("1 AS w"), &near.left)];
    old_left.extend(left_change.map(|change| with_weight(left_columns, sql!("-w"), &change)));
    let touched = context.query(format!("touched_{id}"), &union_all(old_left))?;
    if touched.count > 0 {
        let right_columns = &plan[as_of.right].columns;
        let new = context.query(format!("near_{id}"), &with_weight(right_columns, sql!("1 AS w"), &near.right))?;
        let undone = union_all([new.as_query(), with_weight(right_columns, sql!("-w"), &right_change)]);
        let old = context.query_consolidated(format!("old_near_{id}"), right_columns, &undone)?;
        // An inserted row that is far from first at its time is not in N, and leaves a negative weight.
        let old = sql!("SELECT * FROM {old} WHERE w > 0", old);
        for (weight, right) in [(sql!("w"), new.as_query()), (sql!("-w"), old)] {
            terms.push(nearest::by_merge(plan, as_of, columns, Some(weight), &touched.as_query(), &right));
        }
    }
    if terms.is_empty() { Ok(NodeChange::None) } else { context.consolidated_change(id, &union_all(terms)) }
}

fn with_weight(columns: &[Col], weight: Sql, rows: &Sql) -> Sql {
    sql!("SELECT {list} FROM {rows}", list = weighted(columns, weight), rows = as_input(rows))
}

fn neighbourhood(context: &mut RuleContext, id: NodeId, search: &AsOfSearch, change: &Sql) -> Result<Neighbourhood> {
    let plan = context.plan;
    let as_of = &search.as_of;
    let left = context.searched(&search.in_left)?;
    let right = context.searched(&search.in_right)?;
    // Without an index, reading each side once is cheaper than a scan for each changed row.
    if context.has_long_scan() {
        return Ok(Neighbourhood { right, left });
    }
    let times = context.query(format!("times_{id}"), &near_times(plan, as_of, change, &right))?;
    Ok(Neighbourhood { right: first_rows_at(plan, as_of, &times, &right), left: rows_from(plan, as_of, &times, &left) })
}

/// A query for the keys and times of N. The column `added` counts the rows that came at a changed time, and is NULL at
/// any other.
fn near_times(plan: &Plan, as_of: &AsOf, change: &Sql, right: &Sql) -> Sql {
    let point = nearest::point(as_of);
    let list = Sql::list(&point);
    let changed = sql!(
        "SELECT {list}, count(*) FILTER (WHERE w > 0) AS added FROM {change}\nWHERE {can_match} GROUP BY {list}",
        list,
        change = as_input(change),
        can_match = nearest::can_match(as_of)
    );
    let beside = |operator: Sql, direction: Sql| {
        sql!(
            "(SELECT {list}, NULL FROM {right}\nWHERE {keys} AND input.{time} {operator} wanted.{time}
              ORDER BY input.{time} {direction} LIMIT 1)",
            list,
            right = as_input(right),
            keys = Sql::all(as_of.right_keys().into_iter().map(|key| both_equal(plan, key))),
            time = as_of.right_time,
            operator,
            direction
        )
    };
    let around = union_all([sql!("SELECT wanted.*"), beside(sql!("<"), sql!("DESC")), beside(sql!(">"), sql!("ASC"))]);
    let all = sql!(
        "SELECT around.* FROM {changed}\nCROSS JOIN LATERAL {around}",
        changed = subquery(&changed, sql!("wanted")),
        around = subquery(&around, sql!("around"))
    );
    sql!("SELECT {list}, max(added) AS added FROM {all}\nGROUP BY {list}", list, all = subquery(&all, sql!("times")))
}

/// A query for N. Of the rows at one time it has one more than came there, which includes the first of the older ones.
fn first_rows_at(plan: &Plan, as_of: &AsOf, times: &Rows, right: &Sql) -> Sql {
    let same_point = Sql::all(nearest::point(as_of).into_iter().map(|column| both_equal(plan, column)));
    let order = Sql::list([as_of.nearest_first()].iter().chain(&as_of.ties).map(SortKey::to_sql));
    let ties = if nearest::tie_breaker(plan, as_of).is_some() { sql!("WITH TIES") } else { sql!("ONLY") };
    let first = sql!(
        "SELECT * FROM {right} WHERE {same_point}\nORDER BY {order} FETCH FIRST (coalesce(added, 0) + 1) ROWS {ties}",
        right = as_input(right),
        same_point,
        order,
        ties
    );
    sql!(
        "SELECT found.* FROM {times} AS wanted\nCROSS JOIN LATERAL {first}",
        times,
        first = subquery(&first, sql!("found"))
    )
}

/// A query for T. `OFFSET 0` keeps the planner from comparing each time with all the left rows of its key.
fn rows_from(plan: &Plan, as_of: &AsOf, times: &Rows, left: &Sql) -> Sql {
    let keys = as_of.right_keys();
    let ranges = sql!(
        "SELECT *, lead({time}) OVER ({partition}ORDER BY {time} {direction}) AS next_time FROM {times}",
        time = as_of.right_time,
        partition =
            if keys.is_empty() { Sql::default() } else { sql!("PARTITION BY {keys} ", keys = Sql::list(&keys)) },
        direction = nearest::direction(as_of),
        times
    );
    let from_time = sql!(
        "SELECT * FROM {left} WHERE {keys} AND {reaches}",
        left = subquery(left, sql!("a")),
        keys = nearest::same_keys(plan, as_of),
        reaches = nearest::reaches(as_of, as_of.right_time.to_sql())
    );
    let found = union_all([
        sql!("({from_time} AND NOT {passes} OFFSET 0)", from_time, passes = nearest::reaches(as_of, sql!("next_time"))),
        sql!("({from_time} AND next_time IS NOT DISTINCT FROM NULL OFFSET 0)", from_time),
    ]);
    sql!(
        "SELECT found.* FROM {ranges}\nCROSS JOIN LATERAL {found}\nWHERE added IS NOT NULL",
        ranges = subquery(&ranges, sql!("ranges")),
        found = subquery(&found, sql!("found"))
    )
}
