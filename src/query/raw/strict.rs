//! Finds the scalar subqueries that drop the outer row when they have no input.
//!
//! `WHERE price > 2 * (SELECT avg(price) FROM sales WHERE store = s.store)` is NULL for a store without sales. So the
//! subquery can be an inner join to the stores that have sales, and the comparison one of that join's conditions.
#![allow(unsafe_op_in_unsafe_fn)]

use super::function::builtin_name;
use crate::pg::ffi::list;
use pgrx::pg_sys::{self, Node, NodeTag, SubLinkType};

/// The starts of the names of aggregates that give NULL for no rows.
const NULL_WITHOUT_ROWS: [&str; 7] = ["avg", "max", "min", "percentile_", "stddev", "sum", "var"];

/// The queries of those scalar subqueries that make the condition NULL when they aggregate no rows.
pub unsafe fn required_subqueries(condition: *mut Node) -> Vec<*mut Node> {
    let mut required = Vec::new();
    for operand in strict_operands(condition) {
        if let Some(link) = list::cast::<pg_sys::SubLink>(operand, NodeTag::T_SubLink)
            && link.subLinkType == SubLinkType::EXPR_SUBLINK
            && is_null_without_rows(&*link.subselect.cast())
        {
            required.push(link.subselect);
        }
    }
    required
}

unsafe fn is_null_without_rows(query: &pg_sys::Query) -> bool {
    let Some(target) = list::items::<pg_sys::TargetEntry>(query.targetList).first().copied() else { return false };
    for operand in strict_operands(target.expr.cast()) {
        if let Some(call) = list::cast::<pg_sys::Aggref>(operand, NodeTag::T_Aggref)
            && call.agglevelsup == 0
            && let Some(name) = builtin_name(call.aggfnoid)
            && NULL_WITHOUT_ROWS.iter().any(|start| name.starts_with(start))
        {
            return true;
        }
    }
    false
}

/// The innermost parts of the expression of which each makes it NULL by being NULL.
unsafe fn strict_operands(node: *mut Node) -> Vec<*mut Node> {
    pg_sys::check_stack_depth();
    let operands = if let Some(cast) = list::cast::<pg_sys::RelabelType>(node, NodeTag::T_RelabelType) {
        vec![cast.arg.cast()]
    } else if let Some(call) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr)
        && pg_sys::op_strict(call.opno)
    {
        list::pointers(call.args)
    } else if let Some(call) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)
        && pg_sys::func_strict(call.funcid)
    {
        list::pointers(call.args)
    } else {
        return vec![node];
    };
    operands.into_iter().flat_map(|operand| strict_operands(operand)).collect()
}
