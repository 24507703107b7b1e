//! Reads the calls whose result is the current time, in terms of one clock.
#![allow(unsafe_op_in_unsafe_fn)]

use super::reader::TreeReader;
use crate::pg::ffi::{list, tree};
use crate::pg::relation::types::type_of;
use crate::query::syntax::{IfSupported, Scalar, ScalarKind};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Node, NodeTag, SQLValueFunctionOp as Value};

/// The node's value as SQL in which `$1` is the clock and `$2` its own argument, if it reads the clock.
pub unsafe fn reading(node: *mut Node) -> Option<Sql> {
    if let Some(value) = list::cast::<pg_sys::SQLValueFunction>(node, NodeTag::T_SQLValueFunction) {
        return match value.op {
            Value::SVFOP_CURRENT_TIMESTAMP => Some(sql!("$1")),
            Value::SVFOP_CURRENT_DATE..=Value::SVFOP_LOCALTIMESTAMP_N => Some(type_of(node).cast(&sql!("$1"))),
            _ => None,
        };
    }
    match list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)?.funcid.to_u32() {
        pg_sys::F_NOW | pg_sys::F_TRANSACTION_TIMESTAMP | pg_sys::F_STATEMENT_TIMESTAMP => Some(sql!("$1")),
        pg_sys::F_AGE_TIMESTAMP => Some(sql!("age(CAST(CAST($1 AS date) AS timestamp), $2)")),
        pg_sys::F_AGE_TIMESTAMPTZ => Some(sql!("age(CAST(CAST($1 AS date) AS timestamptz), $2)")),
        _ => None,
    }
}

/// The word, if the node casts text such as `'today'` to a date or a time, which then depends on when it runs.
pub unsafe fn relative_word(node: *mut Node) -> Option<&'static str> {
    let cast = list::cast::<pg_sys::CoerceViaIO>(node, NodeTag::T_CoerceViaIO)?;
    let is_time = pg_sys::TypeCategory(cast.resulttype) as u8 == pg_sys::TYPCATEGORY_DATETIME;
    if !is_time || (*cast.arg).type_ != NodeTag::T_Const {
        return None;
    }
    let text = tree::deparse(cast.arg.cast()).as_str().to_lowercase();
    ["now", "today", "tomorrow", "yesterday"].into_iter().find(|word| text.contains(word))
}

impl TreeReader<'_> {
    pub unsafe fn clock(&mut self, node: *mut Node) -> IfSupported<Option<ScalarKind>> {
        let Some(sql) = reading(node) else { return Ok(None) };
        let mut arguments = vec![Scalar { kind: ScalarKind::Clock, of: type_of(node) }];
        if let Some(call) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr) {
            arguments.extend(self.scalars(call.args)?);
        }
        Ok(Some(ScalarKind::Sql(sql, arguments)))
    }
}
