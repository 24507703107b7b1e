//! A query that makes one search, so that the planner can be asked how many rows that would read.

use super::clauses::as_input;
use super::current;
use crate::physical::{Arranged, Program, Search};
use crate::plan::SortKey;
use crate::sql::{Sql, sql};

/// The query is never run. Its values are subqueries, so that the planner takes them for typical ones.
pub fn probe(program: &Program, arranged: &Arranged, search: &Search) -> Sql {
    let mut conditions = Vec::new();
    for column in search.columns().into_iter().filter(|column| search.equal.contains(column)) {
        let of = program.plan.type_of(column);
        let equals = of.equals.clone().unwrap_or(sql!("="));
        conditions.push(sql!("{column} {equals} (SELECT {value})", column, equals, value = of.null()));
    }
    let rows = as_input(&current::rows(program, arranged, search.node));
    let query = sql!("SELECT * FROM {rows} WHERE {conditions}", rows, conditions = Sql::all(conditions));
    // An index that gives the first row of an order also gives a range of it.
    let order = search.order();
    if order.is_empty() {
        return query;
    }
    sql!("{query} ORDER BY {keys} LIMIT 1", query, keys = Sql::list(order.iter().map(SortKey::to_sql)))
}
