//! Adds an as-of join, if some conditions and an order amount to one.
//!
//! They do if the conditions are equalities and a bound on the first sort key, and the order has the rows nearest to
//! that bound first: `currency = sale.currency AND since <= sale.at`, ordered by `since DESC`.
//!
//! A second bound such as `since > sale.at - 7` is tested afterwards. If the nearest row fails it, all others do.

use crate::plan::properties::Compared;
use crate::plan::{AsOf, Col, Expr, Join, JoinKind, NodeId, Op, Order, Plan, SortKey};
use crate::sql::{Class, Family, Type, sql};

/// An as-of join, and what its rows must still meet.
pub(in crate::plan) struct Nearest {
    pub node: NodeId,
    /// The right side's time, which is NULL just where no row was found.
    pub time: Col,
    pub conditions: Vec<Expr>,
}

impl Nearest {
    pub fn is_found(&self) -> Expr {
        Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [self.time])
    }
}

/// A join whose left values are still expressions.
struct Draft {
    right: NodeId,
    /// Each comparison with the column that holds its right value. The bound comes last.
    comparisons: Vec<(Compared, Col)>,
    ties: Vec<SortKey>,
}

impl Plan {
    /// Joins each left row to the first right row, in this order, among those that meet the conditions.
    pub(in crate::plan) fn join_nearest(
        &mut self,
        left: NodeId,
        mut right: NodeId,
        on: &[Expr],
        order: &[SortKey],
    ) -> Option<Nearest> {
        let has_record = self[right].columns.iter().any(|&column| self.type_of(column).class == Class::Pseudo);
        if has_record || !self.free(right).is_empty() {
            return None;
        }
        let mut keys = Vec::new();
        let mut bounds = Vec::new();
        let mut conditions = Vec::new();
        for condition in on {
            if !condition.reads_any(&self[right].columns) {
                conditions.push(condition.clone());
                continue;
            }
            let compared = with_one_order(self.compared(condition, left, right)?)?;
            let column = self.compute(&mut right, compared.right.clone(), &compared.right_type);
            if compared.order == Order::Equal {
                keys.push((compared, column));
            } else {
                bounds.push((compared, column, condition));
            }
        }

        let mut ties = order.to_vec();
        ties.retain(|key| keys.iter().all(|(_, column)| *column != key.column));
        let first = ties.first()?.clone();
        ties.remove(0);
        let is_descending = first.direction()? == sql!("DESC");
        let mut near_bounds = Vec::new();
        for (compared, column, condition) in bounds {
            if column != first.column {
                return None;
            }
            if compared.order.is_greater() == is_descending {
                near_bounds.push((compared, column));
            } else {
                conditions.push(condition.clone());
            }
        }
        if near_bounds.len() != 1 {
            return None;
        }
        let node = self.add_as_of(left, Draft { right, comparisons: [keys, near_bounds].concat(), ties });
        Some(Nearest { node, time: first.column, conditions })
    }

    /// The join goes into one side of an inner join if it can. A later condition may equate the row that it finds
    /// with the other side, as in `rates.since = (SELECT max(since) ...)`, and only then are few rows paired.
    fn add_as_of(&mut self, mut left: NodeId, mut draft: Draft) -> NodeId {
        if let Op::Join(mut join) = self[left].op.clone()
            && join.kind == JoinKind::Inner
            && !self.is_shared(left)
        {
            for side in [join.left, join.right] {
                let Some(comparisons) = self.moved_to_side(&draft.comparisons, &join, side) else { continue };
                draft.comparisons = comparisons;
                let joined = self.add_as_of(side, draft);
                if side == join.left {
                    join.left = joined;
                } else {
                    join.right = joined;
                }
                return self.add(Op::Join(join));
            }
        }
        let Draft { right, comparisons, ties } = draft;
        let order = comparisons[comparisons.len() - 1].0.order;
        let mut keys = Vec::new();
        for (compared, right_column) in comparisons {
            keys.push((self.compute(&mut left, compared.left, &compared.left_type), right_column));
        }
        let (left_time, right_time) = keys.remove(keys.len() - 1);
        self.add(Op::AsOf(AsOf { left, right, keys, left_time, order, right_time, ties }))
    }

    /// The comparisons with left values that read only this side of the join. In a key, the side's own value can stand
    /// for one of the other side that the join equates with it.
    fn moved_to_side(
        &self,
        comparisons: &[(Compared, Col)],
        join: &Join,
        side: NodeId,
    ) -> Option<Vec<(Compared, Col)>> {
        let other = if side == join.left { join.right } else { join.left };
        let mut moved = comparisons.to_vec();
        for (wanted, _) in &mut moved {
            if self.is_value_of(&wanted.left, side) {
                continue;
            }
            let stands_in = |known: &Compared| {
                let are_equalities = known.order == Order::Equal && wanted.order == Order::Equal;
                are_equalities && known.right == wanted.left && known.left_type.sorts_with(&wanted.right_type)
            };
            let equal = join.on.iter().filter_map(|condition| self.compared(condition, side, other)).find(stands_in)?;
            wanted.left = equal.left;
            wanted.left_type = equal.left_type;
        }
        Some(moved)
    }
}

/// The comparison, if its two sides can be sorted together. A left `timestamp` is first converted to the right side's
/// `timestamptz`, as the comparison itself would do.
fn with_one_order(mut compared: Compared) -> Option<Compared> {
    if compared.left_type.family == Family::Timestamp && compared.right_type.family == Family::TimestampTz {
        compared.left_type = Type::timestamptz();
        compared.left = Expr::new(compared.left_type.cast(&sql!("$1")), [compared.left]);
    }
    compared.left_type.sorts_with(&compared.right_type).then_some(compared)
}
