//! Lowers the condition of an outer join that names the nearest right row by a subquery.
//!
//! ```sql
//! sales s LEFT JOIN rates r ON r.currency = s.currency
//!     AND r.since = (SELECT max(since) FROM rates WHERE currency = r.currency AND since <= s.at)
//! ```
//!
//! As a filter on the right rows, the subquery would be computed for each pair of a sale and a rate. But it needs only
//! the sale, since `r.currency` is `s.currency` in every match. So it becomes an as-of join of the left side, and the
//! condition a plain equality.

use super::lowering::Lowering;
use crate::plan::{Expr, NodeId, Op, Order};
use crate::query::syntax::{IfSupported, Scalar, ScalarKind, Test};

impl Lowering {
    /// The condition as an equality with a new column of `left`, if it has that form. `on` are the other conditions.
    pub fn equality_with_nearest(
        &mut self,
        left: &mut NodeId,
        mut right: NodeId,
        on: &[Expr],
        condition: &Scalar,
    ) -> IfSupported<Option<Expr>> {
        let ScalarKind::Compare(comparison, sides) = &condition.kind else { return Ok(None) };
        let side = usize::from(sides[1].has_sublink());
        let ScalarKind::Sublink(link) = &sides[side].kind else { return Ok(None) };
        let Test::Single(value) = &link.test else { return Ok(None) };
        if comparison.order != Order::Equal || sides[1 - side].has_sublink() {
            return Ok(None);
        }

        let own_columns = self.scope().columns.clone();
        self.read_equated_columns_from(*left, right, on);
        let first_new = self.plan.size();
        let mut extended = *left;
        let nearest = self.single_row(&mut extended, &link.query, value, false);
        self.scope().columns = own_columns;
        let nearest = nearest?;

        let plan = &self.plan;
        let is_new_as_of = |id: NodeId| id >= first_new && matches!(plan[id].op, Op::AsOf(_));
        let reads_right = plan.free(extended).iter().any(|column| plan[right].columns.contains(column));
        if reads_right || !plan.below(extended).into_iter().any(is_new_as_of) {
            return Ok(None);
        }
        *left = extended;
        let mut values = vec![self.expr(&mut right, &sides[1 - side])?];
        values.insert(side, nearest);
        Ok(Some(Expr::Compare(comparison.clone(), values)))
    }

    /// Lets the name of each right column stand for the left column that is identical to it in every match.
    fn read_equated_columns_from(&mut self, left: NodeId, right: NodeId, on: &[Expr]) {
        for condition in on {
            if let Some(compared) = self.plan.compared(condition, left, right)
                && let (Some(own), Some(other)) = (compared.left.as_column(), compared.right.as_column())
                && compared.order == Order::Equal
                && self.plan.type_of(own) == self.plan.type_of(other)
                && self.plan.type_of(own).equal_is_identical
            {
                for column in self.scope().columns.values_mut().filter(|column| **column == other) {
                    *column = own;
                }
            }
        }
    }
}
