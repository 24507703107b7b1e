//! The conditions of a join that equate a value of the left row with a value of the right row.

use crate::plan::{Expr, Join, NodeId, Plan};

impl Plan {
    /// Each such condition as its left value and its right value.
    pub fn equated<'a>(&self, join: &'a Join) -> Vec<(&'a Expr, &'a Expr)> {
        join.on.iter().filter_map(|condition| self.left_and_right_value(join, condition)).collect()
    }

    /// Each such condition as the join has it.
    pub fn equalities(&self, join: &Join) -> Vec<Expr> {
        join.on.iter().filter(|condition| self.left_and_right_value(join, condition).is_some()).cloned().collect()
    }

    fn left_and_right_value<'a>(&self, join: &Join, condition: &'a Expr) -> Option<(&'a Expr, &'a Expr)> {
        let (first, second) = condition.as_equality()?;
        let both_ways = [(first, second), (second, first)];
        both_ways
            .into_iter()
            .find(|(left, right)| self.is_value_of(left, join.left) && self.is_value_of(right, join.right))
    }

    /// Whether the value depends on the node's row, and on no other.
    pub fn is_value_of(&self, value: &Expr, id: NodeId) -> bool {
        value.reads_row() && value.reads_only(&self[id].columns)
    }
}
