//! An as-of join as an ordinary query, in two ways that choose the same right row.
//!
//! A few left rows each search an index. Many rows are merged: both sides are sorted together, so that each left row
//! comes after its nearest right row and before the next. That needs no index, and pairs no other rows.

use super::clauses::{columns_and, subquery, union_all};
use crate::plan::{AsOf, Col, Expr, Plan, SortKey};
use crate::sql::{Sql, sql};

/// A select list over the left rows, each with the right row that a search finds for it.
pub fn by_search(plan: &Plan, as_of: &AsOf, list: Sql, left: &Sql, right: &Sql) -> Sql {
    let first = sql!(
        "SELECT * FROM {right} WHERE {keys} AND {bound}\nORDER BY {order}",
        right = subquery(right, sql!("b")),
        keys = same_keys(plan, as_of),
        bound = reaches(as_of, as_of.right_time.to_sql()),
        order = Sql::list([as_of.nearest_first()].iter().chain(&as_of.ties).map(SortKey::to_sql))
    );
    let nearest = match tie_breaker(plan, as_of) {
        Some(image) => {
            let tied = subquery(&sql!("{first} FETCH FIRST 1 ROW WITH TIES", first), sql!("tied"));
            sql!("SELECT * FROM {tied} ORDER BY {image} LIMIT 1", tied, image)
        }
        None => sql!("{first} LIMIT 1", first),
    };
    let nearest = subquery(&nearest, sql!("b"));
    sql!(
        "SELECT {list} FROM {left}\nLEFT JOIN LATERAL {nearest} ON true",
        list,
        left = subquery(left, sql!("a")),
        nearest
    )
}

/// These columns of the join. A `weight`, computed from the left row, follows them as `w`.
pub fn by_merge(plan: &Plan, as_of: &AsOf, columns: &[Col], weight: Option<Sql>, left: &Sql, right: &Sql) -> Sql {
    let keys: Vec<Sql> = (1..=as_of.keys.len()).map(|number| sql!("key_{number}", number)).collect();
    let side = |is_right: bool| {
        let (node, own_keys, time) = match is_right {
            true => (as_of.right, as_of.right_keys(), as_of.right_time),
            false => (as_of.left, as_of.left_keys(), as_of.left_time),
        };
        let mut list = Vec::new();
        for &column in columns {
            let value =
                if plan[node].columns.contains(&column) { column.to_sql() } else { plan.type_of(column).null() };
            list.push(sql!("{value} AS {column}", value, column));
        }
        list.extend(own_keys.iter().zip(&keys).map(|(column, key)| sql!("{column} AS {key}", column, key)));
        list.push(sql!("{time} AS moment, {is_right} AS is_right", time, is_right = Expr::boolean(is_right)));
        list.extend(weight.iter().map(|weight| if is_right { sql!("0") } else { sql!("{weight} AS w", weight) }));
        Sql::list(list)
    };
    let both = union_all([
        sql!("SELECT {list} FROM {left}", list = side(false), left = subquery(left, sql!("a"))),
        sql!(
            "SELECT {list} FROM {right}",
            list = side(true),
            right = subquery(&winners(plan, as_of, right), sql!("b"))
        ),
    ]);

    // A run is a right row with the left rows that follow it. The left rows before any right row are run 0.
    let runs = sql!(
        "SELECT *, count(*) FILTER (WHERE is_right) OVER (
             {partition}ORDER BY moment {direction} NULLS FIRST, is_right {at_one_moment} ROWS UNBOUNDED PRECEDING
         ) AS run FROM {both}",
        partition =
            if keys.is_empty() { Sql::default() } else { sql!("PARTITION BY {keys} ", keys = Sql::list(&keys)) },
        direction = direction(as_of),
        at_one_moment = if as_of.order.is_strict() { sql!("ASC") } else { sql!("DESC") },
        both = subquery(&both, sql!("both_sides"))
    );
    let mut list = vec![sql!("is_right")];
    for &column in columns {
        if plan[as_of.right].columns.contains(&column) {
            list.push(sql!("first_value({column}) OVER one_run AS {column}", column));
        } else {
            list.push(column.to_sql());
        }
    }
    let weight = weight.map(|_| sql!("w"));
    let filled = sql!(
        "SELECT {list} FROM {runs}
         WINDOW one_run AS (PARTITION BY {run} ORDER BY is_right DESC ROWS UNBOUNDED PRECEDING)",
        list = Sql::list(list.iter().chain(&weight)),
        runs = subquery(&runs, sql!("runs")),
        run = Sql::list(keys.iter().chain([&sql!("run")]))
    );
    let filled = subquery(&filled, sql!("filled"));
    sql!("SELECT {list} FROM {filled}\nWHERE NOT is_right", list = columns_and(columns, weight), filled)
}

/// The one right row of each key and time that a left row can get.
fn winners(plan: &Plan, as_of: &AsOf, right: &Sql) -> Sql {
    let point = point(as_of);
    let ties = as_of.ties.iter().map(SortKey::to_sql).chain(tie_breaker(plan, as_of));
    sql!(
        "SELECT DISTINCT ON ({list}) * FROM {right}\nWHERE {can_match} ORDER BY {order}",
        list = Sql::list(&point),
        right = subquery(right, sql!("b")),
        can_match = can_match(as_of),
        order = columns_and(&point, ties)
    )
}

/// The right side's keys and time, each once.
pub fn point(as_of: &AsOf) -> Vec<Col> {
    let mut columns = as_of.right_keys();
    columns.sort();
    columns.dedup();
    columns.push(as_of.right_time);
    columns
}

/// The condition that a right row has no NULL in its keys or its time.
pub fn can_match(as_of: &AsOf) -> Sql {
    Sql::all(point(as_of).iter().map(|column| sql!("{column} IS DISTINCT FROM NULL", column)))
}

/// The image of the right row, unless the rows that tie in all the sort keys are identical anyway.
pub fn tie_breaker(plan: &Plan, as_of: &AsOf) -> Option<Sql> {
    let columns = &plan[as_of.right].columns;
    let sorted = as_of.columns_read();
    let is_decided = |column: &Col| sorted.contains(column) && plan.type_of(*column).equal_is_identical;
    (!columns.iter().all(is_decided)).then(|| Expr::image(columns).to_sql())
}

pub fn same_keys(plan: &Plan, as_of: &AsOf) -> Sql {
    Sql::all(as_of.keys.iter().map(|&(left, right)| Expr::equal(left, right, plan.type_of(right))))
}

/// The condition that the left row may get a right row of this time.
pub fn reaches(as_of: &AsOf, time: Sql) -> Sql {
    sql!("({left} {operator} {time})", left = as_of.left_time, operator = as_of.order.operator(), time)
}

/// The direction in which a right row comes before the left rows that get it.
pub fn direction(as_of: &AsOf) -> Sql {
    if as_of.order.is_greater() { sql!("ASC") } else { sql!("DESC") }
}
