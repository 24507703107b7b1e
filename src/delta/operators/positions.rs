//! The values at some ranks of each group. With v a stored value, and ΔA the change of the counted values:
//!
//! ```text
//! total  = stored total  + |ΔA|
//! before = stored before + |ΔA below v|
//! ```
//!
//! The wanted rank follows from the new total. The rule walks from v to that rank, which is at most |ΔA| values away.
//!
//! Take the median of 10, 20, 30, 40 and 50. It is stored as 30, with 2 values before it. When 1 and 2 come, 30 has 4
//! values before it, and the median has the rank 4 of 7. So the rule walks one value down, to 20.

use crate::delta::clauses::{as_input, columns_and, same_key, subquery, union_all};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::keyed::{self, KeyRows};
use crate::delta::plain;
use crate::delta::runtime::{Edit, Rows};
use crate::error::{Error, Result};
use crate::physical::Search;
use crate::plan::{Col, NodeId, Plan, Positions, SortKey};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, positions: &Positions, search: &Search) -> Result<NodeChange> {
    let plan = context.plan;
    context.compute_change(positions.input)?;
    let Some(change) = context.change(positions.input) else { return Ok(NodeChange::None) };
    let Some(keys) = keyed::changed_keys(context, id, &positions.keys, &change)? else { return Ok(NodeChange::None) };
    let old = context.stored_rows(id, &keys)?;

    let mut parts = vec![new_groups(plan, positions, &old, &change)];
    let moved = context.query(format!("moved_{id}"), &moved_positions(plan, positions, &old, &change))?;
    if moved.count > 0 {
        let walks = keyed::for_each_key(context, search, &moved, |rows| {
            union_all([Direction::Up, Direction::Down].map(|direction| walk(positions, rows, direction)))
        })?;
        let found = context.query(format!("found_{id}"), &walks)?;
        // A walk that runs out of values shows that the state is wrong.
        if found.count != moved.count {
            return Err(Error::MissingRow);
        }
        parts.push(found.as_query());
    }
    let new = context.query(format!("new_{id}"), &union_all(parts))?;
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// A query for the positions of the groups that had no rows. The change has all their values.
fn new_groups(plan: &Plan, positions: &Positions, old: &Rows, change: &Sql) -> Sql {
    let rows = sql!(
        "SELECT * FROM {change}\nWHERE NOT EXISTS (SELECT FROM {old} AS wanted WHERE {same})",
        change = as_input(change),
        old,
        same = same_key(plan, &positions.keys)
    );
    plain::positions(plan, positions, &as_input(&rows))
}

/// A query for the stored positions of the groups that still have rows, each with its new total, the new number of
/// values before it, and the `rank` that it has to move to.
fn moved_positions(plan: &Plan, positions: &Positions, old: &Rows, change: &Sql) -> Sql {
    let Positions { value, count, number, total, before, .. } = positions;
    let stored = |column: &Col| sql!("wanted.{column}", column);
    let growth = sql!("sum(input.{count} * w)", count);
    let growth_below = sql!("coalesce({growth} FILTER (WHERE input.{value} < wanted.{value}), 0)", growth, value);
    let mut list: Vec<Sql> = positions.keys.iter().chain([number, value]).map(stored).collect();
    list.push(sql!("CAST(wanted.{total} + {growth} AS bigint) AS {total}", total, growth));
    list.push(sql!("CAST(wanted.{before} + {growth_below} AS bigint) AS {before}", before, growth_below));
    let counted = sql!(
        "SELECT {list}\nFROM {old} AS wanted JOIN {change} ON {same}\nGROUP BY {grouped}",
        list = Sql::list(list),
        old,
        change = as_input(change),
        same = same_key(plan, &positions.keys),
        grouped = Sql::list(positions.keys.iter().chain([number, value, total, before]).map(stored))
    );
    sql!(
        "SELECT *, {rank} AS rank FROM {counted}\nWHERE {total} <> 0",
        rank = positions.rank(),
        counted = subquery(&counted, sql!("counted")),
        total
    )
}

#[derive(Clone, Copy)]
enum Direction {
    /// From the stored value on, which may be gone.
    Up,
    /// From the value below the stored one.
    Down,
}

/// A query for the row of a position that has moved in this direction. The windows give their rows one by one, so the
/// search ends at the first row that has passed enough values.
fn walk(positions: &Positions, rows: &KeyRows, direction: Direction) -> Sql {
    let Positions { value, count, number, total, before, .. } = positions;
    let (order, is_ahead, distance, new_before) = match direction {
        Direction::Up => (
            SortKey::ascending(*value),
            sql!("input.{value} >= wanted.{value}", value),
            sql!("wanted.rank - wanted.{before}", before),
            sql!("wanted.{before} + passed - tied", before),
        ),
        Direction::Down => (
            SortKey { column: *value, operator: sql!(">"), nulls_first: true },
            sql!("input.{value} < wanted.{value}", value),
            sql!("wanted.{before} + 1 - wanted.rank", before),
            sql!("wanted.{before} - passed", before),
        ),
    };
    // Values that are equal but not identical have a row each, and are passed together.
    let order = rows.order_by(&[order]);
    let outputs = [
        sql!("input.{value}", value),
        sql!("sum(input.{count}) OVER (ORDER BY {order}) AS passed", count, order),
        sql!("sum(input.{count}) OVER (ORDER BY {order} RANGE CURRENT ROW) AS tied", count, order),
    ];
    let walked = sql!(
        "SELECT {list}\nFROM {from}\nWHERE {same} AND {is_ahead} AND {distance} > 0",
        list = Sql::list(positions.keys.iter().map(|key| sql!("input.{key}", key)).chain(outputs)),
        from = rows.from,
        same = rows.same_key,
        is_ahead,
        distance
    );
    let outputs = [
        sql!("wanted.{number}", number),
        value.to_sql(),
        sql!("wanted.{total}", total),
        sql!("CAST({new_before} AS bigint) AS {before}", new_before, before),
    ];
    sql!(
        "(SELECT {list} FROM {walked}\nWHERE passed >= {distance} LIMIT 1)",
        list = columns_and(&positions.keys, outputs),
        walked = subquery(&walked, sql!("walked")),
        distance
    )
}
