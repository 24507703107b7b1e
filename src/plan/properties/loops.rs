//! Facts about a loop: which nodes are inside it, and whether it shows all the rows that it stores.

use crate::plan::{Col, NodeId, Op, Plan};
use std::collections::BTreeSet;

impl Plan {
    /// The nodes up to `step` whose rows depend on the feedback of the loop with this `level`. The feedback is first.
    pub fn inside_loop(&self, step: NodeId, level: Col) -> BTreeSet<NodeId> {
        let mut inside = BTreeSet::new();
        for id in self.below(step) {
            let op = &self[id].op;
            let is_feedback = matches!(op, Op::Feedback { level: own, .. } if *own == level);
            if is_feedback || op.inputs().iter().any(|input| inside.contains(input)) {
                inside.insert(id);
            }
        }
        inside
    }

    /// The loop that the node is the feedback of, if it is one.
    pub fn loop_of_feedback(&self, id: NodeId) -> Option<NodeId> {
        let Op::Feedback { level, .. } = self[id].op else { return None };
        let is_own = |other: &NodeId| matches!(&self[*other].op, Op::Loop(looped) if looped.level == level);
        self.below(self.root).into_iter().find(is_own)
    }

    /// Whether rows that are equal in these columns are identical in them too. If not, a loop that keeps each row
    /// once stores some rows that it does not show.
    pub fn are_identical_if_equal(&self, columns: &[Col]) -> bool {
        columns.iter().all(|&column| self.type_of(column).equal_is_identical)
    }
}
