//! A query that makes one search, so that the planner can be asked how many rows that would read.

use super::clauses::as_input;
use super::current;
use crate::physical::{Arranged, Program, Search, Within};
use crate::plan::{Col, SortKey};
use crate::sql::{Sql, sql};

/// The query is never run. Its values are subqueries, so that the planner takes them for typical ones.
pub fn probe(program: &Program, arranged: &Arranged, search: &Search) -> Sql {
    let mut conditions = Vec::new();
    for column in search.columns().into_iter().filter(|column| search.equal.contains(column)) {
        let of = program.plan.type_of(column);
        let equals = of.equals.clone().unwrap_or(sql!("="));
        conditions.push(sql!("{column} {equals} (SELECT {value})", column, equals, value = of.null()));
    }
    let mut order = search.order();
    if let Within::Overlap(period) = search.within {
        let typical = |column: &Col| sql!("(SELECT {value})", value = program.plan.type_of(*column).null());
        let given: Vec<Sql> = search.equal.iter().map(typical).collect();
        conditions.extend(period.index_conditions(
            &search.equal,
            &given,
            &typical(&period.start),
            &typical(&period.end),
        ));
        order.clear();
    }
    // Until the rows ahead of the clock have an arrangement, a range of them is read from their input.
    let is_read_from_input = search.node > program.plan.root && !arranged.contains(&search.node);
    let node = if is_read_from_input { program.plan[search.node].op.inputs()[0] } else { search.node };
    let rows = as_input(&current::rows(program, arranged, node));
    let query = sql!("SELECT * FROM {rows} WHERE {conditions}", rows, conditions = Sql::all(conditions));
    // An index that gives the first row of an order also gives a range of it.
    if order.is_empty() {
        return query;
    }
    sql!("{query} ORDER BY {keys} LIMIT 1", query, keys = Sql::list(order.iter().map(SortKey::to_sql)))
}
