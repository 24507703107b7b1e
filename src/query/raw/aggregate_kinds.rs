//! Recognizes the aggregate calls that a refresh can compute without reading their whole group.
#![allow(unsafe_op_in_unsafe_fn)]

use super::arithmetic;
use super::function::{CalledFunction, builtin_name};
use crate::pg::ffi::list;
use crate::plan::{AggregateFunction, CallKind, Percentile};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Aggref, FLOAT4OID, FLOAT8OID, INT2OID, INT4OID, INT8OID, NUMERICOID, Node, NodeTag};
use pgrx::{Array, FromDatum};

/// Each fraction is a stored row or two in each group. This many are every hundredth.
const MOST_FRACTIONS: usize = 101;

/// The function of an aggregate that can be kept as a running value.
pub unsafe fn running_function(call: &Aggref) -> Option<AggregateFunction> {
    let Some(name) = builtin_name(call.aggfnoid) else { return partial_totals(call) };
    let types = list::oids(call.aggargtypes);
    let is_sorted = !call.aggorder.is_null();
    match (name.as_str(), &types[..]) {
        // A literal of unknown type, as in `count('x')`, cannot be a column.
        (_, [pg_sys::UNKNOWNOID]) => None,
        ("count", _) => Some(AggregateFunction::Count),
        ("min" | "bool_and" | "every", _) => Some(extreme(&name, sql!("<"))),
        ("max" | "bool_or", _) => Some(extreme(&name, sql!(">"))),
        ("bit_and" | "bit_or" | "bit_xor", [INT2OID | INT4OID | INT8OID]) => Some(AggregateFunction::Totals {
            call: sql!("freshet.bit_totals($1)"),
            result: sql!("freshet.bit_result($1, {name})", name = Sql::literal(&name)),
            of_floats: false,
        }),
        (_, [INT2OID | INT4OID | INT8OID | NUMERICOID | pg_sys::INTERVALOID | pg_sys::MONEYOID]) => {
            exact_function(&name)
        }
        // `ORDER BY` asks for the rounding errors of that very order.
        _ if is_sorted => None,
        ("sum", [FLOAT4OID]) => float_function("real_sum"),
        (_, [FLOAT4OID | FLOAT8OID] | [FLOAT8OID, FLOAT8OID]) => float_function(&name),
        _ => None,
    }
}

/// A shard's fragment has the totals themselves, which its hub adds up.
unsafe fn partial_totals(call: &Aggref) -> Option<AggregateFunction> {
    let called = CalledFunction::new(call.aggfnoid);
    let names = ["float_totals", "square_totals", "pair_totals", "bit_totals"];
    let name = names.into_iter().find(|name| called.is_freshets(name))?;
    let call = sql!("freshet.{name}($1)", name = Sql::trusted(name.into()));
    Some(AggregateFunction::Totals { call, result: sql!("$1"), of_floats: name != "bit_totals" })
}

fn extreme(name: &str, beats: Sql) -> AggregateFunction {
    AggregateFunction::Extreme { call: sql!("{name}($1)", name = Sql::trusted(name.into())), beats }
}

fn exact_function(name: &str) -> Option<AggregateFunction> {
    match name {
        "sum" => Some(AggregateFunction::Sum),
        "avg" => Some(AggregateFunction::Average),
        _ if is_variance(name) => Some(AggregateFunction::Variance {
            is_of_sample: !name.ends_with("_pop"),
            is_root: name.starts_with("stddev"),
        }),
        _ => None,
    }
}

fn float_function(name: &str) -> Option<AggregateFunction> {
    let call = match name {
        "sum" | "real_sum" | "avg" => sql!("freshet.float_totals($1)"),
        _ if is_variance(name) => sql!("freshet.square_totals($1)"),
        "regr_count" => return Some(AggregateFunction::Count),
        "corr" | "covar_pop" | "covar_samp" | "regr_avgx" | "regr_avgy" | "regr_intercept" | "regr_r2"
        | "regr_slope" | "regr_sxx" | "regr_sxy" | "regr_syy" => sql!("freshet.pair_totals($1)"),
        _ => return None,
    };
    let result = sql!("freshet.float_result($1, {name})", name = Sql::literal(name));
    Some(AggregateFunction::Totals { call, result, of_floats: true })
}

fn is_variance(name: &str) -> bool {
    matches!(name, "variance" | "var_samp" | "var_pop" | "stddev" | "stddev_samp" | "stddev_pop")
}

pub unsafe fn call_kind(call: &Aggref) -> CallKind {
    if distinct_row(call).is_some() {
        return CallKind::CountDistinctRows;
    }
    if !call.aggdistinct.is_null() {
        return CallKind::Distinct;
    }
    match builtin_name(call.aggfnoid).as_deref() {
        Some("array_agg") if call.aggfnoid.to_u32() == pg_sys::F_ARRAY_AGG_ANYNONARRAY => CallKind::Array,
        Some("mode") => CallKind::Mode,
        Some("percentile_cont") => percentile(call, true).map_or(CallKind::Other, CallKind::Percentile),
        Some("percentile_disc") => percentile(call, false).map_or(CallKind::Other, CallKind::Percentile),
        _ => CallKind::Other,
    }
}

pub fn is_null_without_rows(call: &Aggref) -> bool {
    let Some(name) = builtin_name(call.aggfnoid) else { return false };
    name.ends_with("agg") || name.starts_with("percentile_") || name == "mode"
}

/// The row in `count(DISTINCT (a, b))`.
pub unsafe fn distinct_row(call: &Aggref) -> Option<&pg_sys::RowExpr> {
    if call.aggfnoid.to_u32() != pg_sys::F_COUNT_ANY || call.aggdistinct.is_null() || !call.aggorder.is_null() {
        return None;
    }
    let row = list::cast::<pg_sys::RowExpr>(first_argument(call), NodeTag::T_RowExpr)?;
    (row.row_typeid == pg_sys::RECORDOID).then_some(row)
}

unsafe fn first_argument(call: &Aggref) -> *mut Node {
    list::items::<pg_sys::TargetEntry>(call.args)[0].expr.cast()
}

/// Gives `None` unless the fractions are constants that PostgreSQL would accept.
unsafe fn percentile(call: &Aggref, interpolates: bool) -> Option<Percentile> {
    let direct_argument = list::pointers::<Node>(call.aggdirectargs)[0];
    if pg_sys::contain_subplans(direct_argument) {
        return None;
    }
    let folded = pg_sys::eval_const_expressions(std::ptr::null_mut(), direct_argument);
    let constant = list::cast::<pg_sys::Const>(folded, NodeTag::T_Const)?;
    let is_array = constant.consttype != FLOAT8OID;
    let fractions = if is_array {
        list_of_floats(constant)?
    } else {
        vec![f64::from_datum(constant.constvalue, constant.constisnull)?]
    };
    if fractions.len() > MOST_FRACTIONS || !fractions.iter().all(|fraction| (0.0..=1.0).contains(fraction)) {
        return None;
    }
    let casts_column = interpolates && arithmetic::casts_column_to_float(first_argument(call));
    Some(Percentile { interpolates, fractions, is_array, casts_column })
}

/// The elements of a `float8[]` that has one dimension, starts at the subscript 1, and has no NULL.
unsafe fn list_of_floats(constant: &pg_sys::Const) -> Option<Vec<f64>> {
    if constant.constisnull {
        return None;
    }
    let array = pg_sys::pg_detoast_datum(constant.constvalue.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
    // The length of each dimension follows the header, and then the first subscript of each.
    if (*array).ndim != 1 || *array.add(1).cast::<i32>().add(1) != 1 {
        return None;
    }
    let elements = Array::<f64>::from_datum(constant.constvalue, false)?;
    elements.iter().collect()
}
