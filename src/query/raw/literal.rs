//! Reads the constants whose value matters to a plan, such as the `3` of `rank() <= 3`.

use crate::pg::ffi::{list, tree};
use crate::plan::Literal;
use pgrx::FromDatum;
use pgrx::pg_sys::{self, Node, NodeTag};

/// The node as a literal, if it is a boolean or a whole number that is not negative.
///
/// # Safety
/// `node` must be a valid expression.
pub unsafe fn literal(node: *mut Node) -> Option<Literal> {
    // SAFETY: the caller promises a valid node, and each datum is read as the type that its constant has.
    unsafe {
        let constant = list::cast::<pg_sys::Const>(without_cast_to_bigint(node), NodeTag::T_Const)?;
        let value = match constant.consttype {
            pg_sys::BOOLOID => {
                return bool::from_datum(constant.constvalue, constant.constisnull).map(Literal::Boolean);
            }
            pg_sys::INT4OID => i64::from(i32::from_datum(constant.constvalue, constant.constisnull)?),
            pg_sys::INT8OID => i64::from_datum(constant.constvalue, constant.constisnull)?,
            _ => return None,
        };
        if value < 0 {
            return None;
        }
        Some(Literal::Integer { value, sql: tree::deparse(node) })
    }
}

/// The value of an expression that PostgreSQL can reduce to a constant integer, such as `2 * 5`.
///
/// # Safety
/// `node` must be a valid expression without a subquery.
pub unsafe fn folded_integer(node: *mut Node) -> Option<i64> {
    // SAFETY: the caller promises a valid node, and each datum is read as the type that its constant has.
    unsafe {
        let folded = pg_sys::eval_const_expressions(std::ptr::null_mut(), node);
        let constant = list::cast::<pg_sys::Const>(folded, NodeTag::T_Const)?;
        match constant.consttype {
            pg_sys::INT4OID => i32::from_datum(constant.constvalue, constant.constisnull).map(i64::from),
            pg_sys::INT8OID => i64::from_datum(constant.constvalue, constant.constisnull),
            _ => None,
        }
    }
}

/// The operand of a cast from `integer` to `bigint`, or else the node itself.
unsafe fn without_cast_to_bigint(node: *mut Node) -> *mut Node {
    // SAFETY: the caller promises a valid node, and that cast has one argument.
    unsafe {
        match list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr) {
            Some(call) if call.funcid.to_u32() == pg_sys::F_INT8_INT4 && is_cast(call) => list::pointers(call.args)[0],
            _ => node,
        }
    }
}

fn is_cast(call: &pg_sys::FuncExpr) -> bool {
    call.funcformat != pg_sys::CoercionForm::COERCE_EXPLICIT_CALL
}
