//! Finds a group's next `min` or `max`, once the row with that value may have left:
//!
//! ```text
//! new extreme = the first value of the group, in the order that has the best first
//! ```
//!
//! Take the values 3, 7 and 20, of which 20 goes. The search reads the 7 and stops.

use crate::delta::clauses::union_all;
use crate::delta::context::RuleContext;
use crate::delta::keyed::{self, KeyRows};
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::physical::ExtremeSearch;
use crate::plan::NodeId;
use crate::sql::{Sql, sql};

/// The groups, with the extreme `c7` looked up in those for which the column `c7_left` is true. `columns` are all the
/// columns of the groups, with their keys first.
pub fn look_up(
    context: &mut RuleContext,
    id: NodeId,
    extreme: &ExtremeSearch,
    columns: &[Sql],
    groups: Rows,
) -> Result<Rows> {
    let column = extreme.column;
    let has_left = sql!("SELECT * FROM {groups} WHERE {column}_left", groups, column);
    let Some(wanted) = context.query(format!("left_{column}_of_{id}"), &has_left)?.unless_empty() else {
        return Ok(groups);
    };
    let of = context.plan.type_of(column);
    let with_next_value = |rows: &KeyRows| {
        let mut list = Vec::new();
        for name in columns {
            if *name == column.to_sql() {
                list.push(sql!("{value} AS {column}", value = of.cast(&next_value(extreme, rows)), column));
            } else {
                list.push(sql!("wanted.{name}", name));
            }
        }
        sql!("SELECT {list}", list = Sql::list(list))
    };
    let found = keyed::for_each_key(context, &extreme.search, &wanted, with_next_value)?;
    let others = sql!("SELECT * FROM {groups} WHERE NOT {column}_left", groups, column);
    context.query(format!("found_{column}_of_{id}"), &union_all([others, found]))
}

fn next_value(extreme: &ExtremeSearch, rows: &KeyRows) -> Sql {
    sql!(
        "(SELECT input.{value} FROM {from}\nWHERE {same} AND input.{value} IS DISTINCT FROM NULL\nORDER BY {keys} LIMIT 1)",
        value = extreme.best_first.column,
        from = rows.from,
        same = rows.same_key,
        keys = rows.order_by(std::slice::from_ref(&extreme.best_first))
    )
}
