//! Recognizes the window functions that can be refreshed from a part of their partition.
#![allow(unsafe_op_in_unsafe_fn)]

use super::aggregate::ignores_order;
use super::function::{CalledFunction, builtin_name};
use super::literal::folded_integer;
use crate::pg::ffi::list;
use crate::pg::relation::types::base_type;
use crate::plan::{Fold, FoldKind, FrameUnit, Ranking, WindowKind};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Node, NodeTag, Oid, WindowFunc};

pub unsafe fn kind_of(function: &WindowFunc) -> WindowKind {
    if function.winagg {
        let Some(kind) = fold_kind(function) else { return WindowKind::OfFrame };
        return WindowKind::Fold(Fold { kind, is_filtered: !function.aggfilter.is_null() });
    }
    match (builtin_name(function.winfnoid).as_deref(), second_argument(function)) {
        (Some("row_number"), _) => WindowKind::Ranking(Ranking::RowNumber),
        (Some("rank"), _) => WindowKind::Ranking(Ranking::Rank),
        (Some("dense_rank"), _) => WindowKind::Ranking(Ranking::DenseRank),
        (Some("lead"), Some(rows)) => WindowKind::Neighbour(rows),
        (Some("lag"), Some(rows)) => WindowKind::Neighbour(-rows),
        (Some("first_value" | "nth_value"), Some(number)) if number > 0 => WindowKind::Nth(number),
        (Some("nth_value"), _) => WindowKind::OfFrame,
        (Some("last_value"), _) => WindowKind::Last,
        _ => WindowKind::OfPartition,
    }
}

/// The number that a function such as `lead` has as its second argument, if that is a constant. The default is 1.
unsafe fn second_argument(function: &WindowFunc) -> Option<i64> {
    match list::pointers::<Node>(function.args).get(1) {
        None => Some(1),
        Some(&number) if (*number).type_ == NodeTag::T_Const => folded_integer(number),
        Some(_) => None,
    }
}

unsafe fn fold_kind(function: &WindowFunc) -> Option<FoldKind> {
    // A domain may refuse the NULL that stands for a row which is left out.
    if base_type(function.wintype) != function.wintype {
        return None;
    }
    if CalledFunction::new(function.winfnoid).is_freshets("last_known") {
        return Some(FoldKind::Choice(sql!("freshet.last_known")));
    }
    let name = builtin_name(function.winfnoid)?;
    match name.as_str() {
        "count" => Some(FoldKind::Count),
        "sum" => Some(sum_of(function.wintype)),
        "min" | "max" | "bool_and" | "bool_or" | "every" | "bit_and" | "bit_or" => {
            Some(FoldKind::Choice(Sql::trusted(name)))
        }
        _ => None,
    }
}

/// The kind of sum whose result has this type.
pub fn sum_of(result: Oid) -> FoldKind {
    match result {
        pg_sys::FLOAT4OID | pg_sys::FLOAT8OID => FoldKind::FloatSum,
        pg_sys::INTERVALOID => FoldKind::IntervalSum,
        _ => FoldKind::Sum,
    }
}

/// Whether the call is `avg`, over a frame that reaches just one end of its partition.
pub fn is_running_average(function: &WindowFunc, window: &pg_sys::WindowClause) -> bool {
    let has = |option: u32| window.frameOptions as u32 & option != 0;
    let is_ordered = !window.orderClause.is_null() || has(pg_sys::FRAMEOPTION_ROWS);
    let has_one_open_end =
        has(pg_sys::FRAMEOPTION_START_UNBOUNDED_PRECEDING) != has(pg_sys::FRAMEOPTION_END_UNBOUNDED_FOLLOWING);
    is_ordered && has_one_open_end && builtin_name(function.winfnoid).as_deref() == Some("avg")
}

/// Whether the result can depend on the order of the rows that tie in the window.
pub fn follows_order(function: &WindowFunc, unit: FrameUnit) -> bool {
    if function.winagg {
        return unit == FrameUnit::Rows || !ignores_order(function.winfnoid);
    }
    let name = builtin_name(function.winfnoid);
    let treats_peers_alike = matches!(name.as_deref(), Some("rank" | "dense_rank" | "percent_rank" | "cume_dist"));
    !treats_peers_alike
}

/// Whether the window's `ORDER BY` decides how an aggregate of floats is rounded.
pub fn adds_floats_in_order(function: &WindowFunc, window: &pg_sys::WindowClause) -> bool {
    let is_extreme = matches!(builtin_name(function.winfnoid).as_deref(), Some("min" | "max"));
    sum_of(function.wintype) == FoldKind::FloatSum && !is_extreme && !window.orderClause.is_null()
}
