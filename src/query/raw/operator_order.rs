//! What a comparison operator means to a plan.

use crate::pg::relation::types::btree_strategy;
use crate::plan::Order;
use pgrx::pg_sys::{self, Oid};

/// What an operator means in the default order of its operands' types, if they have one in common.
pub fn order(operator: Oid, operands: [Oid; 2]) -> Option<Order> {
    let [left, right] = operands.map(|of| btree_strategy(operator, of));
    match left {
        _ if left != right => None,
        pg_sys::BTLessStrategyNumber => Some(Order::Less),
        pg_sys::BTLessEqualStrategyNumber => Some(Order::LessOrEqual),
        pg_sys::BTEqualStrategyNumber => Some(Order::Equal),
        pg_sys::BTGreaterEqualStrategyNumber => Some(Order::GreaterOrEqual),
        pg_sys::BTGreaterStrategyNumber => Some(Order::Greater),
        _ => None,
    }
}
