//! The conditions that compare a value of one node's row with a value of another's.

use crate::plan::{Expr, NodeId, Order, Plan};
use crate::sql::Type;

/// Such a condition, turned so that it reads `left`, `order`, `right`.
#[derive(Clone, Debug)]
pub struct Compared {
    pub left: Expr,
    pub left_type: Type,
    pub order: Order,
    pub right: Expr,
    pub right_type: Type,
}

impl Plan {
    /// The condition taken apart, if it compares a value of the node `left` with a value of the node `right`.
    pub fn compared(&self, condition: &Expr, left: NodeId, right: NodeId) -> Option<Compared> {
        let Expr::Compare(comparison, sides) = condition else { return None };
        let is_left = |&side: &usize| self.is_value_of(&sides[side], left) && self.is_value_of(&sides[1 - side], right);
        let side = (0..2).find(is_left)?;
        Some(Compared {
            left: sides[side].clone(),
            left_type: comparison.types[side].clone(),
            order: if side == 0 { comparison.order } else { comparison.order.mirrored() },
            right: sides[1 - side].clone(),
            right_type: comparison.types[1 - side].clone(),
        })
    }
}
