//! Finds the joins that give rows the aggregates of their partitions. `rewrite/window_totals.rs` adds those joins.

use crate::plan::{Col, Join, NodeId, Op, Plan};

impl Plan {
    /// The side that has the groups, if this is the lowest join with such an aggregate.
    pub fn side_with_totals(&self, join: &Join) -> Option<NodeId> {
        [join.right, join.left].into_iter().find(|&side| {
            let mut totals = self[side].columns.iter().filter(|column| self.window_totals.contains(column));
            totals.any(|total| !self.is_joined_within(side, total))
        })
    }

    fn is_joined_within(&self, top: NodeId, total: &Col) -> bool {
        self.below(top).into_iter().any(|id| matches!(self[id].op, Op::Join(_)) && self[id].columns.contains(total))
    }
}
