//! What can be known of an aggregate's argument if it is plain arithmetic. Running values need less state then.
#![allow(unsafe_op_in_unsafe_fn)]

use crate::pg::ffi::{list, tree};
use crate::pg::relation::types::{is_builtin, operator, type_of};
use pgrx::pg_sys::{self, INT2OID, INT4OID, INT8OID, NUMERICOID, Node, NodeTag};

/// Whether the expression is NULL only where a column in it is.
pub unsafe fn is_strict(node: *mut Node) -> bool {
    match (*node).type_ {
        NodeTag::T_Var => true,
        NodeTag::T_Const => !(*node.cast::<pg_sys::Const>()).constisnull,
        _ => operands(node).is_some_and(|operands| operands.into_iter().all(|operand| is_strict(operand))),
    }
}

/// Whether the expression raises no error, whatever its columns hold.
pub unsafe fn cannot_raise(node: *mut Node) -> bool {
    let mut is_safe = true;
    tree::walk(node, &mut |part| is_safe &= is_safe_step(part));
    is_safe
}

unsafe fn is_safe_step(node: *mut Node) -> bool {
    use pg_sys::{F_FLOAT8_FLOAT4, F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8, F_INT8_INT2, F_INT8_INT4};
    use pg_sys::{F_INT4_BOOL, F_INT4_INT2, F_NUMERIC_INT2, F_NUMERIC_INT4, F_NUMERIC_INT8};
    let compares = |used| is_builtin(used) && matches!(operator(used).as_str(), "=" | "<>" | "<" | "<=" | ">" | ">=");
    match (*node).type_ {
        NodeTag::T_Var | NodeTag::T_Const | NodeTag::T_List | NodeTag::T_RelabelType | NodeTag::T_ArrayExpr => true,
        NodeTag::T_CaseExpr | NodeTag::T_CaseWhen | NodeTag::T_CaseTestExpr | NodeTag::T_CoalesceExpr => true,
        NodeTag::T_BoolExpr | NodeTag::T_NullTest | NodeTag::T_BooleanTest | NodeTag::T_MinMaxExpr => true,
        NodeTag::T_ScalarArrayOpExpr => compares((*node.cast::<pg_sys::ScalarArrayOpExpr>()).opno),
        NodeTag::T_NullIfExpr | NodeTag::T_DistinctExpr => compares((*node.cast::<pg_sys::OpExpr>()).opno),
        NodeTag::T_OpExpr => {
            // Integers overflow, but a `numeric` has room for over 100,000 digits.
            let is_roomy_arithmetic = pg_sys::exprType(node) == NUMERICOID && operands(node).is_some();
            is_roomy_arithmetic || compares((*node.cast::<pg_sys::OpExpr>()).opno)
        }
        NodeTag::T_FuncExpr => {
            let widening_casts = [
                [F_INT4_BOOL, F_INT4_INT2, F_INT8_INT2, F_INT8_INT4].as_slice(),
                &[F_NUMERIC_INT2, F_NUMERIC_INT4, F_NUMERIC_INT8],
                &[F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8, F_FLOAT8_FLOAT4],
            ];
            widening_casts.concat().contains(&(*node.cast::<pg_sys::FuncExpr>()).funcid.to_u32())
        }
        _ => false,
    }
}

/// Whether all the finite values of the expression have the same number of decimals.
pub unsafe fn has_one_scale(node: *mut Node) -> bool {
    if !is_number(node) {
        return false;
    }
    if (*node).type_ == NodeTag::T_Const || type_of(node).equal_is_identical {
        return true;
    }
    operands(node).is_some_and(|operands| operands.into_iter().all(|operand| has_one_scale(operand)))
}

/// Whether the expression is PostgreSQL's own cast of a column of numbers to `float8`, which keeps their order.
pub unsafe fn casts_column_to_float(node: *mut Node) -> bool {
    use pg_sys::{F_FLOAT8_FLOAT4, F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8, F_FLOAT8_NUMERIC};
    let Some(call) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr) else { return false };
    let casts = [F_FLOAT8_INT2, F_FLOAT8_INT4, F_FLOAT8_INT8, F_FLOAT8_FLOAT4, F_FLOAT8_NUMERIC];
    casts.contains(&call.funcid.to_u32()) && (*list::pointers::<Node>(call.args)[0]).type_ == NodeTag::T_Var
}

unsafe fn is_number(node: *mut Node) -> bool {
    matches!(pg_sys::getBaseType(pg_sys::exprType(node)), INT2OID | INT4OID | INT8OID | NUMERICOID)
}

/// The operands, if the node is PostgreSQL's own `+`, `-`, `*` or cast between exact numbers.
unsafe fn operands(node: *mut Node) -> Option<Vec<*mut Node>> {
    pg_sys::check_stack_depth();
    let (function, operands) = match (*node).type_ {
        NodeTag::T_RelabelType => (pg_sys::InvalidOid, vec![(*node.cast::<pg_sys::RelabelType>()).arg.cast()]),
        NodeTag::T_OpExpr => {
            let call = &*node.cast::<pg_sys::OpExpr>();
            if !matches!(operator(call.opno).as_str(), "+" | "-" | "*") {
                return None;
            }
            (call.opfuncid, list::pointers(call.args))
        }
        NodeTag::T_FuncExpr => {
            let call = &*node.cast::<pg_sys::FuncExpr>();
            let is_cast = call.funcformat != pg_sys::CoercionForm::COERCE_EXPLICIT_CALL
                && call.funcformat != pg_sys::CoercionForm::COERCE_SQL_SYNTAX;
            if !is_cast {
                return None;
            }
            (call.funcid, list::pointers(call.args))
        }
        _ => return None,
    };
    let is_arithmetic = is_builtin(function) && is_number(node) && operands.iter().all(|&operand| is_number(operand));
    is_arithmetic.then_some(operands)
}
