//! What can be known of an aggregate's argument if it is plain arithmetic. Running values need less state then.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::pg::ffi::list;
use crate::pg::relation::types::{is_builtin, operator, type_of};
use pgrx::pg_sys::{self, INT2OID, INT4OID, INT8OID, NUMERICOID, Node, NodeTag};

/// Whether it is NULL only where a column in it is.
pub unsafe fn is_strict(node: *mut Node) -> bool {
    match (*node).type_ {
        NodeTag::T_Var => true,
        NodeTag::T_Const => !(*node.cast::<pg_sys::Const>()).constisnull,
        _ => operands(node).is_some_and(|operands| operands.into_iter().all(|it| is_strict(it))),
    }
}

/// Whether all its finite values have the same number of decimals.
pub unsafe fn has_one_scale(node: *mut Node) -> bool {
    is_number(node)
        && ((*node).type_ == NodeTag::T_Const
            || type_of(node).equal_is_identical
            || operands(node).is_some_and(|operands| operands.into_iter().all(|it| has_one_scale(it))))
}

unsafe fn is_number(node: *mut Node) -> bool {
    matches!(pg_sys::getBaseType(pg_sys::exprType(node)), INT2OID | INT4OID | INT8OID | NUMERICOID)
}

/// Those of PostgreSQL's own `+`, `-`, `*` or cast between exact numbers.
unsafe fn operands(node: *mut Node) -> Option<Vec<*mut Node>> {
    pg_sys::check_stack_depth();
    let (function, operands) = match (*node).type_ {
        NodeTag::T_RelabelType => (pg_sys::InvalidOid, vec![(*node.cast::<pg_sys::RelabelType>()).arg.cast()]),
        NodeTag::T_OpExpr => {
            let call = &*node.cast::<pg_sys::OpExpr>();
            let is_exact = matches!(operator(call.opno).as_str(), "+" | "-" | "*");
            is_exact.then(|| (call.opfuncid, list::pointers(call.args)))?
        }
        NodeTag::T_FuncExpr => {
            let call = &*node.cast::<pg_sys::FuncExpr>();
            let is_cast = call.funcformat != pg_sys::CoercionForm::COERCE_EXPLICIT_CALL
                && call.funcformat != pg_sys::CoercionForm::COERCE_SQL_SYNTAX;
            is_cast.then(|| (call.funcid, list::pointers(call.args)))?
        }
        _ => return None,
    };
    (is_builtin(function) && is_number(node) && operands.iter().all(|&it| is_number(it))).then_some(operands)
}
