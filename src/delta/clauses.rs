//! Small pieces of SQL that all the generated queries are made of.

use crate::plan::{Col, Plan};
use crate::sql::{Sql, sql};

/// A function of PostgreSQL takes at most this many arguments.
const MOST_ARGUMENTS: usize = 100;

/// A query as an item of `FROM`.
pub fn subquery(query: &Sql, alias: Sql) -> Sql {
    sql!("(\n{query}\n) AS {alias}", query, alias)
}

/// A query as the item of `FROM` that an operator reads.
pub fn as_input(query: &Sql) -> Sql {
    subquery(query, sql!("input"))
}

pub fn union_all(branches: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::join(branches, "\nUNION ALL\n")
}

/// A select list of the columns, and then of the other outputs.
pub fn columns_and(columns: &[Col], others: impl IntoIterator<Item = Sql>) -> Sql {
    Sql::list(columns.iter().map(|column| column.to_sql()).chain(others))
}

/// A select list of the columns and a weight, such as `w` or `-1 AS w`.
pub fn weighted(columns: &[Col], weight: Sql) -> Sql {
    columns_and(columns, [weight])
}

/// A `GROUP BY` list. Without columns, all rows are one group.
pub fn grouping(columns: &[Col]) -> Sql {
    Sql::list(columns).or(sql!("()"))
}

/// The hash of a key, as a key index holds it. It covers as many values as a function can take.
pub fn key_hash(values: impl Iterator<Item = Sql>) -> Sql {
    let arguments = Sql::list(values.take(MOST_ARGUMENTS)).or(sql!("0"));
    sql!("freshet.key_hash({arguments})", arguments)
}

/// The condition that the rows `input` and `wanted` are equal in a column, and not NULL there.
pub fn both_equal(plan: &Plan, key: Col) -> Sql {
    let operator = plan.type_of(key).equals.clone().unwrap_or(sql!("="));
    sql!("input.{key} {operator} wanted.{key}", key, operator)
}

/// The condition that the rows `input` and `wanted` are both NULL in a column. `IS NULL` would look at the fields of
/// a row value, and not at the value itself.
pub fn both_null(key: Col) -> Sql {
    sql!("input.{key} IS NOT DISTINCT FROM NULL AND wanted.{key} IS NOT DISTINCT FROM NULL", key)
}

/// The condition that the rows `input` and `wanted` have the same key, NULLs included. It compares their hashes too,
/// so that a hash join or an index on the hash can serve it.
pub fn same_key(plan: &Plan, keys: &[Col]) -> Sql {
    let hash_of = |row: Sql| key_hash(keys.iter().map(|key| sql!("{row}.{key}", row, key)));
    let mut conditions = Vec::new();
    if !keys.is_empty() {
        conditions.push(sql!("{input} = {wanted}", input = hash_of(sql!("input")), wanted = hash_of(sql!("wanted"))));
    }
    for &key in keys {
        conditions.push(sql!("({equal} OR {null})", equal = both_equal(plan, key), null = both_null(key)));
    }
    Sql::all(conditions)
}
