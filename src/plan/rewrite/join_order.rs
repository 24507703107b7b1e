//! Orders the inputs of inner joins so that each is joined to those before it by a condition. The change
//! of every prefix may be computed on its own, which a needless cross product would blow up.

use super::rebuild;
use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan};

pub fn reorder(plan: &mut Plan) {
    rebuild(plan, |plan, id| {
        let Op::Join(Join { kind: JoinKind::Inner, .. }) = plan[id].op else { return None };
        let (mut inputs, mut conditions) = (Vec::new(), Vec::new());
        flatten(plan, id, &mut inputs, &mut conditions);
        // A column that an inner join has dropped may turn up again, under the same number, beside it.
        let mut columns: Vec<Col> = inputs.iter().flat_map(|&input| plan[input].columns.clone()).collect();
        columns.sort();
        let distinct = columns.windows(2).all(|pair| pair[0] != pair[1]);
        (inputs.len() > 2 && distinct).then(|| connect(plan, inputs, conditions))
    });
}

fn flatten(plan: &Plan, id: NodeId, inputs: &mut Vec<NodeId>, conditions: &mut Vec<Expr>) {
    match &plan[id].op {
        Op::Join(join) if join.kind == JoinKind::Inner && !plan.shared.contains(&id) => {
            flatten(plan, join.left, inputs, conditions);
            flatten(plan, join.right, inputs, conditions);
            conditions.extend(join.on.iter().cloned());
        }
        Op::Map { input, computed } if computed.is_empty() && !plan.shared.contains(&id) => {
            flatten(plan, *input, inputs, conditions);
        }
        _ => inputs.push(id),
    }
}

fn connect(plan: &mut Plan, mut inputs: Vec<NodeId>, mut conditions: Vec<Expr>) -> NodeId {
    let mut left = inputs.remove(0);
    while !inputs.is_empty() {
        let columns = |right: NodeId| [&plan[left].columns[..], &plan[right].columns].concat();
        let strength = |right: NodeId| {
            let both = columns(right);
            let usable = conditions.iter().filter(|condition| condition.reads_only(&both));
            usable.map(|condition| condition.as_equality().is_some()).max()
        };
        let best = (0..inputs.len()).rev().max_by_key(|&index| strength(inputs[index])).unwrap_or(0);
        let right = inputs.remove(best);
        let both = columns(right);
        let on = conditions.extract_if(.., |condition| condition.reads_only(&both)).collect();
        left = plan.add(Op::Join(Join { left, right, kind: JoinKind::Inner, on }));
    }
    left
}
