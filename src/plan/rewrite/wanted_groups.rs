//! Computes a joined group only for the keys that a filtered table asks for.
//!
//! ```sql
//! SELECT * FROM sales s JOIN parts p ON p.id = s.part
//! WHERE p.brand = 'Acme' AND s.price < (SELECT avg(price) FROM sales WHERE part = p.id)
//! ```
//!
//! The subquery is a group of `sales` by `part`, of which the query needs few rows. So the group's input gets a semi
//! join to the filtered parts. Those are stored, so that a changed sale is tested against few rows.
//!
//! A part that comes to meet the filter must then read its sales. So this is done in two cases only: where the query
//! joins those sales anyway, and where it picks its keys by `IN` or `EXISTS` from a filtered table. Otherwise all the
//! groups are kept, and such a part meets one stored row.

use super::join_order::{Flattened, connect, inner_joins};
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};
use crate::sql::Class;

/// A filtered table that has all the keys that are needed of a group.
struct Asking {
    table: NodeId,
    /// The equality of the table's column with the group's key.
    equality: Expr,
}

pub fn restrict(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let mut joins = inner_joins(plan, id)?;
    let mut has_changed = false;
    for position in 0..joins.inputs.len() {
        if let Some(restricted) = restricted(plan, joins.inputs[position], &mut joins) {
            joins.inputs[position] = restricted;
            has_changed = true;
        }
    }
    has_changed.then(|| connect(plan, joins))
}

/// The node with fewer groups, if it is maps and filters over a group that the joins need only in part.
fn restricted(plan: &mut Plan, id: NodeId, joins: &mut Flattened) -> Option<NodeId> {
    let mut node = plan[id].clone();
    match &mut node.op {
        _ if plan.is_shared(id) => return None,
        Op::Map { input, computed } if computed.iter().all(|(column, _)| !plan[*input].columns.contains(column)) => {
            *input = restricted(plan, *input, joins)?;
        }
        Op::Filter { input, .. } => *input = restricted(plan, *input, joins)?,
        Op::Group { input, keys, .. } => {
            let Asking { table, equality } = keys.iter().find_map(|&key| asking_table(plan, *input, key, joins))?;
            let stored = plan.add(Op::Arrange { input: table });
            for joined in joins.inputs.iter_mut().filter(|joined| **joined == table) {
                *joined = stored;
            }
            *input = plan.add(Op::Join(Join { left: *input, right: stored, kind: JoinKind::Semi, on: vec![equality] }));
        }
        _ => return None,
    }
    Some(plan.push(node))
}

fn asking_table(plan: &Plan, grouped: NodeId, key: Col, joins: &Flattened) -> Option<Asking> {
    let origin = table_column(plan, grouped, key)?;
    let input_with = |column: Col| joins.inputs.iter().copied().find(|&input| plan[input].columns.contains(&column));
    let has_origin =
        |column: Col| input_with(column).and_then(|input| table_column(plan, input, column)) == Some(origin);
    let can_be_joined = |asking: &Asking| {
        let is_fit =
            |column: &Col| plan.type_of(*column).class != Class::Pseudo && !plan[grouped].columns.contains(column);
        plan[asking.table].columns.iter().all(is_fit)
    };
    for (column, equality) in equated_with(key, &joins.conditions) {
        let Some(input) = input_with(column) else { continue };
        let joins_the_same_rows =
            equated_with(column, &joins.conditions).into_iter().any(|(other, _)| has_origin(other));
        let asking = if joins_the_same_rows && is_filtered_table(plan, input, column) {
            Some(Asking { table: input, equality: equality.clone() })
        } else {
            picking_table(plan, input, column, key)
        };
        if let Some(asking) = asking.filter(can_be_joined) {
            return Some(asking);
        }
    }
    None
}

/// The right side, if the node is a semi join of this column to a filtered table. The column equals the group's `key`.
fn picking_table(plan: &Plan, id: NodeId, column: Col, key: Col) -> Option<Asking> {
    let Op::Join(Join { right, kind: JoinKind::Semi, on, .. }) = &plan[id].op else { return None };
    let (picked, _) =
        equated_with(column, on).into_iter().find(|&(other, _)| is_filtered_table(plan, *right, other))?;
    let of = plan.type_of(key);
    let is_one_equality = of.sorts_with(plan.type_of(column)) && of.sorts_with(plan.type_of(picked));
    is_one_equality.then(|| Asking { table: *right, equality: Expr::equal(key, picked, of) })
}

fn is_filtered_table(plan: &Plan, id: NodeId, column: Col) -> bool {
    let Op::Filter { input, .. } = plan[id].op else { return false };
    plan[id].columns.contains(&column) && table_column(plan, input, column).is_some()
}

/// The columns that the conditions equate with this one, each with its condition.
fn equated_with(column: Col, conditions: &[Expr]) -> Vec<(Col, &Expr)> {
    let mut found = Vec::new();
    for condition in conditions {
        let Some((first, second)) = condition.as_equality() else { continue };
        for (own, other) in [(first, second), (second, first)] {
            if own.as_column() == Some(column) {
                found.extend(other.as_column().map(|other| (other, condition)));
            }
        }
    }
    found
}

/// The table and the name of a column that comes from a scan through filters and inner joins.
fn table_column(plan: &Plan, id: NodeId, column: Col) -> Option<(u32, &String)> {
    let op = &plan[id].op;
    match op {
        Op::Scan { source, names } => Some((source.id, column.definition_in(names)?)),
        Op::Map { input, computed } => table_column(plan, *input, Expr::from(column).inline(computed).as_column()?),
        Op::Filter { .. } | Op::Join(Join { kind: JoinKind::Inner, .. }) => {
            let input = op.inputs().into_iter().find(|&input| plan[input].columns.contains(&column))?;
            table_column(plan, input, column)
        }
        _ => None,
    }
}
