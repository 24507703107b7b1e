//! Orders the inputs of inner joins, so that each is joined to those before it by a condition.
//!
//! A refresh may compute the change of the first few inputs on its own, which a needless cross product would blow up.
//! So `FROM a, b, c WHERE a.x = c.x AND b.y = c.y` is joined in the order `a`, `c`, `b`.

use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};
use std::cmp::Reverse;
use std::collections::BTreeSet;

/// A tree of inner joins, taken apart.
#[derive(Clone, Default)]
pub struct Flattened {
    pub inputs: Vec<NodeId>,
    pub conditions: Vec<Expr>,
}

/// What joins an input to those before it, from the worst to the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Nothing,
    Condition,
    Equality,
}

pub fn reorder(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let joins = inner_joins(plan, id)?;
    (joins.inputs.len() > 2).then(|| connect(plan, joins))
}

/// The node taken apart, if it is an inner join whose inputs can be joined in any order.
pub fn inner_joins(plan: &Plan, id: NodeId) -> Option<Flattened> {
    let Op::Join(Join { kind: JoinKind::Inner, .. }) = plan[id].op else { return None };
    let mut joins = Flattened::default();
    flatten(plan, id, &mut joins);
    (!repeats_a_column(plan, &joins.inputs)).then_some(joins)
}

fn flatten(plan: &Plan, id: NodeId, joins: &mut Flattened) {
    match &plan[id].op {
        _ if plan.is_shared(id) => joins.inputs.push(id),
        Op::Join(join) if join.kind == JoinKind::Inner => {
            flatten(plan, join.left, joins);
            flatten(plan, join.right, joins);
            joins.conditions.extend(join.on.iter().cloned());
        }
        Op::Map { input, computed } if computed.is_empty() => flatten(plan, *input, joins),
        _ => joins.inputs.push(id),
    }
}

/// A column that one join has dropped may turn up again beside that join, under the same number. In another order
/// the two could meet.
fn repeats_a_column(plan: &Plan, inputs: &[NodeId]) -> bool {
    let mut seen = BTreeSet::new();
    inputs.iter().flat_map(|&input| &plan[input].columns).any(|column| !seen.insert(column))
}

/// Starts with the first input, and each time joins the earliest of the others that has the best link.
pub fn connect(plan: &mut Plan, Flattened { mut inputs, mut conditions }: Flattened) -> NodeId {
    let mut left = inputs.remove(0);
    loop {
        let link_to = |right: NodeId| link(&conditions, &joined_columns(plan, left, right));
        let Some(best) = (0..inputs.len()).max_by_key(|&index| (link_to(inputs[index]), Reverse(index))) else {
            return left;
        };
        let right = inputs.remove(best);
        let available = joined_columns(plan, left, right);
        let on = conditions.extract_if(.., |condition| condition.reads_only(&available)).collect();
        left = plan.add(Op::Join(Join { left, right, kind: JoinKind::Inner, on }));
    }
}

fn joined_columns(plan: &Plan, left: NodeId, right: NodeId) -> Vec<Col> {
    [&plan[left].columns[..], &plan[right].columns].concat()
}

/// The best link among the conditions that read only the `available` columns.
fn link(conditions: &[Expr], available: &[Col]) -> Link {
    let mut best = Link::Nothing;
    for condition in conditions.iter().filter(|condition| condition.reads_only(available)) {
        if condition.as_equality().is_some() {
            return Link::Equality;
        }
        best = Link::Condition;
    }
    best
}
