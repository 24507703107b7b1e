//! Computes a joined group only for the keys that a filtered table asks for.
//!
//! ```sql
//! SELECT * FROM sales s JOIN parts p ON p.id = s.part
//! WHERE p.brand = 'Acme' AND s.price < (SELECT avg(price) FROM sales WHERE part = p.id)
//! ```
//!
//! The subquery is a group of `sales` by `part`, of which the query needs few rows. So the group's input gets a semi
//! join to the filtered parts.
//!
//! A part that comes to meet the filter must then read its sales. The query above joins those sales anyway. Where a
//! query does not, all the groups are kept, so that such a part meets one stored row.

use super::join_order::{Flattened, connect, inner_joins};
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};

pub fn restrict(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let mut joins = inner_joins(plan, id)?;
    let mut has_changed = false;
    for position in 0..joins.inputs.len() {
        if let Some(restricted) = restricted(plan, joins.inputs[position], &joins) {
            joins.inputs[position] = restricted;
            has_changed = true;
        }
    }
    has_changed.then(|| connect(plan, joins))
}

/// The node with fewer groups, if it is maps and filters over a group that the joins need only in part.
fn restricted(plan: &mut Plan, id: NodeId, joins: &Flattened) -> Option<NodeId> {
    let mut node = plan[id].clone();
    match &mut node.op {
        _ if plan.is_shared(id) => return None,
        Op::Map { input, computed } if computed.iter().all(|(column, _)| !plan[*input].columns.contains(column)) => {
            *input = restricted(plan, *input, joins)?;
        }
        Op::Filter { input, .. } => *input = restricted(plan, *input, joins)?,
        Op::Group { input, keys, .. } => {
            let (right, equality) = keys.iter().find_map(|&key| asking_table(plan, *input, key, joins))?;
            *input = plan.add(Op::Join(Join { left: *input, right, kind: JoinKind::Semi, on: vec![equality] }));
        }
        _ => return None,
    }
    Some(plan.push(node))
}

/// A filtered table that is joined both to this key of a group and to the table column that the key comes from. Also
/// gives its equality with the key.
fn asking_table(plan: &Plan, grouped: NodeId, key: Col, joins: &Flattened) -> Option<(NodeId, Expr)> {
    let origin = table_column(plan, grouped, key)?;
    let input_with = |column: Col| joins.inputs.iter().copied().find(|&input| plan[input].columns.contains(&column));
    let has_origin =
        |column: Col| input_with(column).and_then(|input| table_column(plan, input, column)) == Some(origin);
    for (asking, equality) in equated_with(key, joins) {
        if let Some(table) = input_with(asking)
            && let Op::Filter { input, .. } = plan[table].op
            && table_column(plan, input, asking).is_some()
            && plan[table].columns.iter().all(|column| !plan[grouped].columns.contains(column))
            && equated_with(asking, joins).into_iter().any(|(column, _)| has_origin(column))
        {
            return Some((table, equality.clone()));
        }
    }
    None
}

/// The columns that the joins equate with this one, each with its condition.
fn equated_with(column: Col, joins: &Flattened) -> Vec<(Col, &Expr)> {
    let mut found = Vec::new();
    for condition in &joins.conditions {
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
