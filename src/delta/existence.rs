//! Reduces the right change of a semi, anti or mark join to the values that came or went.
//!
//! Such a join asks only whether a right row with some values exists. A customer's hundredth order changes no answer,
//! so the left rows of that customer need not be read. With d the sum of a value's weights, and n its rows now, the
//! value came or went just if one of n and n − d is zero.

use super::clauses::{as_input, both_equal, subquery, weighted};
use super::context::RuleContext;
use super::runtime::Rows;
use crate::error::Result;
use crate::physical::Existence;
use crate::plan::NodeId;
use crate::sql::{Sql, sql};

/// The values that came or went, with d as their weight `w`. `right` is a query for the right rows.
pub fn values_that_came_or_went(
    context: &mut RuleContext,
    id: NodeId,
    existence: &Existence,
    change: &Sql,
    right: &Sql,
) -> Result<Option<Rows>> {
    let Existence { keys, flags } = existence;
    let columns = [&keys[..], flags].concat();
    let shifted = sql!(
        "SELECT {list} FROM {change}\nWHERE {can_match} GROUP BY {columns} HAVING sum(w) <> 0",
        list = weighted(&columns, sql!("sum(w) AS w")),
        change = as_input(change),
        can_match = Sql::all(keys.iter().map(|key| sql!("{key} IS DISTINCT FROM NULL", key))),
        columns = Sql::list(&columns)
    );
    let same_keys = keys.iter().map(|&key| both_equal(context.plan, key));
    let same_flags = flags.iter().map(|flag| sql!("input.{flag} IS NOT DISTINCT FROM wanted.{flag}", flag));
    // One row more than the change brought settles the question, however many rows there are.
    let one_more = sql!(
        "SELECT FROM {right} WHERE {same}\nOFFSET greatest(wanted.w, 0) LIMIT 1",
        right = as_input(right),
        same = Sql::all(same_keys.chain(same_flags))
    );
    let query = sql!(
        "SELECT * FROM {shifted}\nWHERE NOT EXISTS ({one_more})",
        shifted = subquery(&shifted, sql!("wanted")),
        one_more
    );
    Ok(context.query(format!("values_{id}"), &query)?.unless_empty())
}
