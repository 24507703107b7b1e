//! The columns that a correlated subquery reads from the query around it.

use crate::plan::{Col, NodeId, Op, Plan};
use std::collections::BTreeSet;

impl Plan {
    /// The columns that the node, or a node below it, reads without getting them from an input.
    pub fn free(&self, top: NodeId) -> BTreeSet<Col> {
        self.below(top).into_iter().flat_map(|id| self.free_in(&self[id].op)).collect()
    }

    /// The columns that the operator itself reads without getting them from an input.
    pub(in crate::plan) fn free_in(&self, op: &Op) -> BTreeSet<Col> {
        let mut free = op.reads();
        for input in op.inputs() {
            free.retain(|column| !self[input].columns.contains(column));
        }
        if let Op::Expand { added, .. } = op {
            free.retain(|column| !added.contains(column));
        }
        free
    }

    /// Whether any of the `outer` columns is free in the node.
    pub(in crate::plan) fn depends_on(&self, id: NodeId, outer: &[Col]) -> bool {
        !outer.is_empty() && self.free(id).iter().any(|column| outer.contains(column))
    }
}
