//! Takes the conditions on the outer row out of a correlated input, so that they can become those of a join.
//!
//! A condition passes up through filters, maps and most joins unchanged. It passes a group, a window or a top-k only
//! if it is an equality, whose inner side then becomes one more key. So
//! `SELECT max(amount) FROM orders WHERE buyer = outer.id` becomes `SELECT buyer, max(amount) FROM orders GROUP BY
//! buyer`, with the hoisted condition `buyer = outer.id`.

use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Order, Plan};
use std::collections::BTreeSet;

/// A node that reads no outer column, and the conditions that select the original node's rows from it.
pub(super) struct Hoisted {
    pub node: NodeId,
    pub conditions: Vec<Expr>,
}

impl Plan {
    /// Gives `None` if the node reads the `outer` columns in a way that cannot be hoisted.
    pub(super) fn hoist(&mut self, id: NodeId, outer: &[Col]) -> Option<Hoisted> {
        if !self.depends_on(id, outer) {
            return Some(Hoisted { node: id, conditions: Vec::new() });
        }
        if self.is_shared(id) {
            return None;
        }
        match &self[id].op {
            // A group without keys has a row for no input, which it would lose by getting a key.
            Op::Group { keys, .. } if keys.is_empty() => None,
            Op::Group { .. } | Op::Window(_) | Op::TopK(_) => self.hoist_keyed(id, outer),
            Op::Join(join) if join.kind != JoinKind::Inner && self.depends_on(join.right, outer) => None,
            Op::AsOf(_) => self.hoist_unchanged(id, outer),
            Op::Loop(_) | Op::Feedback { .. } => None,
            Op::Union { .. } | Op::Arrange { .. } | Op::Accumulate(_) | Op::Positions(_) => None,
            Op::Unit | Op::Scan { .. } | Op::Filter { .. } | Op::Map { .. } | Op::Expand { .. } | Op::Join(_) => {
                self.hoist_unchanged(id, outer)
            }
        }
    }

    /// Hoists through maps over a group without keys. The group then lacks its row for no input.
    pub(super) fn hoist_single_group(&mut self, id: NodeId, outer: &[Col]) -> Option<Hoisted> {
        let op = self[id].op.clone();
        match op {
            _ if self.is_shared(id) || reads_any(&op, outer) => None,
            Op::Map { input, computed } => {
                let Hoisted { node, conditions } = self.hoist_single_group(input, outer)?;
                Some(Hoisted { node: self.map(node, computed), conditions })
            }
            Op::Group { .. } => self.hoist_keyed(id, outer),
            _ => None,
        }
    }

    /// Hoists through an operator that the conditions pass as they are.
    fn hoist_unchanged(&mut self, id: NodeId, outer: &[Col]) -> Option<Hoisted> {
        let Node { mut op, mut columns } = self[id].clone();
        let mut conditions = Vec::new();
        if let Op::Filter { conditions: own, .. } | Op::Join(Join { kind: JoinKind::Inner, on: own, .. }) = &mut op {
            conditions.extend(own.extract_if(.., |condition| condition.reads_any(outer)));
        }
        if reads_any(&op, outer) {
            return None;
        }
        for input in op.inputs_mut() {
            let below = self.hoist(*input, outer)?;
            *input = below.node;
            conditions.extend(below.conditions);
        }

        // The conditions are now tested above the node, so it must pass on the columns that they read.
        let needed: BTreeSet<Col> = conditions.iter().flat_map(Expr::columns).collect();
        for column in self.available(&op) {
            if needed.contains(&column) && !self[id].columns.contains(&column) {
                columns.push(column);
            }
        }
        let node = match op {
            Op::Filter { input, conditions: own } if own.is_empty() => self.keep(input, columns),
            op => self.push(Node { op, columns }),
        };
        Some(Hoisted { node, conditions })
    }

    /// Hoists through a group, a window or a top-k. An equality with the outer row selects one whole partition, once
    /// its inner side is a key.
    pub(super) fn hoist_keyed(&mut self, id: NodeId, outer: &[Col]) -> Option<Hoisted> {
        let Node { op, mut columns } = self[id].clone();
        if reads_any(&op, outer) {
            return None;
        }
        let Hoisted { node: mut input, mut conditions } = self.hoist(op.inputs()[0], outer)?;
        let inner = self[input].columns.clone();
        let mut keys = Vec::new();
        for condition in conditions.iter_mut().filter(|condition| condition.reads_any(&inner)) {
            let Expr::Compare(comparison, sides) = condition else { return None };
            if comparison.order != Order::Equal {
                return None;
            }
            let inner_side =
                (0..2).find(|&side| !sides[side].reads_any(outer) && !sides[1 - side].reads_any(&inner))?;
            let key = self.compute(&mut input, sides[inner_side].clone(), &comparison.types[inner_side]);
            sides[inner_side] = key.into();
            keys.push(key);
        }
        let op = op.with_inputs(|_| input).with_keys(&keys);
        let new_columns: BTreeSet<Col> = keys.into_iter().filter(|key| !columns.contains(key)).collect();
        columns.extend(new_columns);
        Some(Hoisted { node: self.push(Node { op, columns }), conditions })
    }
}

fn reads_any(op: &Op, columns: &[Col]) -> bool {
    op.reads().iter().any(|column| columns.contains(column))
}
