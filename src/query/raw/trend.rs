//! Which way an expression moves as time passes, while its row stays the same.
//!
//! `day < current_date - 30` rises, from false to true, so a row that has met it goes on meeting it. `opens > now()`
//! falls. An expression that is not known to keep one direction is erratic.
#![allow(unsafe_op_in_unsafe_fn)]

use super::clock::{self, Inputs, constant};
use super::function::builtin_name;
use super::statement::Statement;
use crate::pg::ffi::{list, text, tree};
use crate::pg::relation::types::is_builtin;
use pgrx::pg_sys::{self, Node, NodeTag};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trend {
    Steady,
    Rising,
    Falling,
    Erratic,
}

/// Casts and roundings, whose result never falls when their argument rises.
const ORDER_KEEPING: [&str; 15] = [
    "ceil",
    "date",
    "date_bin",
    "date_trunc",
    "float8",
    "floor",
    "int4",
    "int8",
    "numeric",
    "round",
    "timestamp",
    "timestamptz",
    "timezone",
    "to_timestamp",
    "trunc",
];

impl Trend {
    fn reversed(self) -> Self {
        match self {
            Self::Rising => Self::Falling,
            Self::Falling => Self::Rising,
            other => other,
        }
    }

    /// The trend of a sum of both, or of a conjunction.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Steady, only) | (only, Self::Steady) => only,
            _ if self == other => self,
            _ => Self::Erratic,
        }
    }
}

impl Statement {
    pub fn trend_of_where_clause(&self) -> Trend {
        // SAFETY: the query is a valid `SELECT`, which has a join tree.
        unsafe { trend((*(*self.as_ptr()).jointree).quals) }
    }
}

unsafe fn trend(node: *mut Node) -> Trend {
    pg_sys::check_stack_depth();
    if !Inputs::of(node).clock {
        return Trend::Steady;
    }
    // A time of day starts again at midnight.
    if [pg_sys::TIMEOID, pg_sys::TIMETZOID].contains(&pg_sys::exprType(node)) {
        return Trend::Erratic;
    }
    if clock::reading(node).is_some() {
        return match list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr) {
            // Only `age` has an argument, which it subtracts from the clock.
            Some(call) => Trend::Rising.with(of_all(call.args).reversed()),
            None => Trend::Rising,
        };
    }
    if let Some(operand) = tree::negated(node) {
        trend(operand).reversed()
    } else if let Some(junction) = list::cast::<pg_sys::BoolExpr>(node, NodeTag::T_BoolExpr) {
        of_all(junction.args)
    } else if let Some(extreme) = list::cast::<pg_sys::MinMaxExpr>(node, NodeTag::T_MinMaxExpr) {
        of_all(extreme.args)
    } else if let Some(choice) = list::cast::<pg_sys::CoalesceExpr>(node, NodeTag::T_CoalesceExpr) {
        of_all(choice.args)
    } else if let Some(operation) = list::cast::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr) {
        of_operation(operation)
    } else if let Some(call) = list::cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr) {
        of_call(call)
    } else {
        Trend::Erratic
    }
}

unsafe fn of_all(nodes: *mut pg_sys::List) -> Trend {
    list::pointers(nodes).into_iter().fold(Trend::Steady, |sum, node| sum.with(trend(node)))
}

unsafe fn of_operation(operation: &pg_sys::OpExpr) -> Trend {
    let [left, right] = list::pointers::<Node>(operation.args)[..] else { return Trend::Erratic };
    if !is_builtin(operation.opno) {
        return Trend::Erratic;
    }
    match text::owned(pg_sys::get_opname(operation.opno)).unwrap_or_default().as_str() {
        "+" => trend(left).with(trend(right)),
        "-" | ">" | ">=" => trend(left).with(trend(right).reversed()),
        "<" | "<=" => trend(left).reversed().with(trend(right)),
        "*" | "/" if constant(right).is_some_and(|factor| !factor.contains('-')) => trend(left),
        _ => Trend::Erratic,
    }
}

unsafe fn of_call(call: &pg_sys::FuncExpr) -> Trend {
    let Some(name) = builtin_name(call.funcid) else { return Trend::Erratic };
    let never_wraps = |field: String| ["'epoch'", "'year'", "'isoyear'"].iter().any(|known| field.starts_with(known));
    match (name.as_str(), &list::pointers::<Node>(call.args)[..]) {
        ("age", &[later, earlier]) => trend(later).with(trend(earlier).reversed()),
        ("extract" | "date_part", &[field, moment]) if constant(field).is_some_and(never_wraps) => trend(moment),
        (name, _) if ORDER_KEEPING.contains(&name) => of_all(call.args),
        _ => Trend::Erratic,
    }
}
