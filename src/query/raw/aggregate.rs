//! Reads aggregate calls.
#![allow(unsafe_op_in_unsafe_fn)]

use super::arithmetic;
use super::level::{IfSupported, Reader, unsupported};
use crate::pg::ffi::{list, text};
use crate::pg::relation::types::{is_builtin, type_of};
use crate::plan::AggregateFunction;
use crate::query::syntax::{AggregateCall, ScalarKind};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Node};

impl Reader<'_> {
    pub unsafe fn grouping_call(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let call = &*node.cast::<pg_sys::GroupingFunc>();
        let calls = &mut self.level(call.agglevelsup as usize).grouping_calls;
        calls.push(call.refs);
        Ok(ScalarKind::Grouping { levels_up: call.agglevelsup as usize, index: calls.len() - 1 })
    }

    pub unsafe fn aggregate(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let call = &*node.cast::<pg_sys::Aggref>();
        let levels_up = call.agglevelsup as usize;
        if levels_up > 0 {
            // It belongs to the outer query, and is read as that would have it.
            let own = list::copy(node);
            pg_sys::IncrementVarSublevelsUp(own, -(levels_up as i32), 1);
            let ScalarKind::Aggregate { index, .. } = self.at_level(levels_up, |reader| reader.aggregate(own))? else {
                return unsupported("this aggregate");
            };
            return Ok(ScalarKind::Aggregate { levels_up, index });
        }
        if let Some(index) =
            self.level(0).aggregates.iter().position(|(known, _)| pg_sys::equal(known.cast(), node.cast()))
        {
            return Ok(ScalarKind::Aggregate { levels_up, index });
        }
        let mut direct = Vec::new();
        for argument in list::pointers(call.aggdirectargs) {
            direct.push(self.scalar(argument)?);
        }
        let direct_arguments = direct.len();
        let keys = std::mem::take(&mut self.level(0).group_keys);
        // The call is printed without its `FILTER`, so that its last character closes the arguments.
        let unfiltered = list::zeroed::<pg_sys::Aggref>();
        *unfiltered = pg_sys::Aggref { aggfilter: std::ptr::null_mut(), ..*call };
        let (sql, mut arguments) = self.call(unfiltered.cast())?;
        let start = Sql::trusted(sql.as_str().strip_suffix(')').unwrap_or_default().into());
        let mut end = sql!(")");
        if !call.aggfilter.is_null() {
            arguments.push(self.scalar(call.aggfilter.cast())?);
            end = sql!(") FILTER (WHERE ${number})", number = arguments.len());
        }
        arguments.splice(..direct_arguments, direct);
        let (function, first) =
            (function(call), list::items::<pg_sys::TargetEntry>(call.args).first().map(|it| it.expr));
        let first = first.filter(|_| function.is_some());
        if first.is_some_and(|it| arithmetic::has_one_scale(it.cast())) {
            arguments[0].of.equal_is_identical = true;
        }
        let (filtered, distinct) = (!call.aggfilter.is_null(), !call.aggdistinct.is_null());
        let takes_order = !distinct && !call.aggstar && call.aggkind as u8 == b'n';
        let sort_keys = list::items::<pg_sys::SortGroupClause>(call.aggorder);
        let position = |key: &&pg_sys::SortGroupClause| {
            (*pg_sys::get_sortgroupref_tle(key.tleSortGroupRef, call.args)).resno as usize - 1
        };
        let level = self.level(0);
        level.group_keys = keys;
        level.aggregates.push((
            node,
            AggregateCall {
                sql: [start, end],
                takes_order,
                sorted_by: sort_keys.iter().map(position).collect(),
                follows_order: takes_order && !ignores_order(call.aggfnoid),
                arguments,
                direct_arguments,
                of: type_of(node),
                filtered,
                distinct,
                is_strict: first.is_some_and(|it| arithmetic::is_strict(it.cast())),
                function,
            },
        ));
        Ok(ScalarKind::Aggregate { levels_up, index: level.aggregates.len() - 1 })
    }
}

/// Whether the aggregate gives the same for its rows in any order, but for the rounding of floats.
pub unsafe fn ignores_order(aggregate: pg_sys::Oid) -> bool {
    const FAMILIES: [&str; 7] = ["bit_", "bool_", "covar_", "range_", "regr_", "stddev", "var"];
    const NAMES: [&str; 7] = ["avg", "corr", "count", "every", "max", "min", "sum"];
    let name = text::owned(pg_sys::get_func_name(aggregate)).unwrap_or_default();
    is_builtin(aggregate) && (NAMES.contains(&name.as_str()) || FAMILIES.iter().any(|family| name.starts_with(family)))
}

/// Which of the aggregates that can be kept as running values this is.
unsafe fn function(call: &pg_sys::Aggref) -> Option<AggregateFunction> {
    use pg_sys::{INT2OID, INT4OID, INT8OID, INTERVALOID, MONEYOID, NUMERICOID};
    let argument = list::oids(call.aggargtypes).first().copied();
    let is_exact = matches!(argument, Some(INT2OID | INT4OID | INT8OID | NUMERICOID | INTERVALOID | MONEYOID));
    // A literal of unknown type, as in `count('x')`, cannot be a column.
    if !is_builtin(call.aggfnoid) || argument == Some(pg_sys::UNKNOWNOID) {
        return None;
    }
    let name = text::owned(pg_sys::get_func_name(call.aggfnoid))?;
    let extreme =
        |beats| AggregateFunction::Extreme { call: sql!("{name}($1)", name = Sql::trusted(name.clone())), beats };
    match name.as_str() {
        "count" => Some(AggregateFunction::Count),
        "sum" if is_exact => Some(AggregateFunction::Sum),
        "avg" if is_exact => Some(AggregateFunction::Average),
        "min" | "bool_and" | "every" => Some(extreme(sql!("<"))),
        "max" | "bool_or" => Some(extreme(sql!(">"))),
        _ => None,
    }
}
