//! Reads aggregate calls.
#![allow(unsafe_op_in_unsafe_fn)]

use super::aggregate_kinds::{call_kind, distinct_row, is_null_without_rows, running_function};
use super::arithmetic;
use super::function::builtin_name;
use super::reader::{TreeReader, position_of, target_index};
use crate::pg::ffi::list;
use crate::pg::relation::types::{operator, type_of};
use crate::plan::SortedArgument;
use crate::query::syntax::{AggregateCall, IfSupported, Scalar, ScalarKind};
use crate::sql::{Sql, sql};
use pgrx::pg_sys::{self, Aggref, Node};

impl TreeReader<'_> {
    pub unsafe fn grouping_call(&mut self, node: *mut Node) -> ScalarKind {
        let call = &*node.cast::<pg_sys::GroupingFunc>();
        let levels_up = call.agglevelsup as usize;
        let calls = &mut self.outer_level(levels_up).grouping_calls;
        calls.push(call.refs);
        ScalarKind::Grouping { levels_up, index: calls.len() - 1 }
    }

    pub unsafe fn aggregate(&mut self, mut node: *mut Node) -> IfSupported<ScalarKind> {
        let levels_up = (*node.cast::<Aggref>()).agglevelsup as usize;
        if levels_up > 0 {
            // The aggregate belongs to an outer query, and is read as that query would have it.
            node = list::copy(node);
            pg_sys::IncrementVarSublevelsUp(node, -(levels_up as i32), 1);
        }
        let index = self.at_level(levels_up, |reader| reader.aggregate_index(node))?;
        Ok(ScalarKind::Aggregate { levels_up, index })
    }

    /// The index among the aggregates of the innermost query. Equal calls share one.
    unsafe fn aggregate_index(&mut self, node: *mut Node) -> IfSupported<usize> {
        if let Some(index) = position_of(node, self.level().aggregates.iter().map(|(known, _)| *known)) {
            return Ok(index);
        }
        let call = self.aggregate_call(node)?;
        let aggregates = &mut self.level().aggregates;
        aggregates.push((node, call));
        Ok(aggregates.len() - 1)
    }

    pub unsafe fn aggregate_call(&mut self, node: *mut Node) -> IfSupported<AggregateCall> {
        let call = &*node.cast::<Aggref>();
        let (sql, mut arguments) = self.unfiltered_call_and_arguments(call)?;
        let filtered = !call.aggfilter.is_null();
        let before_order = Sql::trusted(sql.as_str().strip_suffix(')').unwrap_or_default().into());
        let after_order = if filtered { sql!(") FILTER (WHERE ${last})", last = arguments.len()) } else { sql!(")") };

        let function = running_function(call);
        let mut is_strict = false;
        if function.is_some()
            && list::oids(call.aggargtypes).len() == 1
            && let Some(first) = list::items::<pg_sys::TargetEntry>(call.args).first()
        {
            arguments[0].of.equal_is_identical |= arithmetic::has_one_scale(first.expr.cast());
            is_strict = arithmetic::is_strict(first.expr.cast());
        }
        let mut inputs = list::items::<pg_sys::TargetEntry>(call.args).into_iter().map(|argument| argument.expr);
        let cannot_raise = inputs.all(|input| arithmetic::cannot_raise(input.cast()))
            && (!filtered || arithmetic::cannot_raise(call.aggfilter.cast()));

        let distinct = !call.aggdistinct.is_null();
        let has_within_group = call.aggkind as u8 != b'n';
        let takes_order = !distinct && !call.aggstar && !has_within_group;
        Ok(AggregateCall {
            before_order,
            after_order,
            takes_order,
            sorted_by: sorted_arguments(call),
            follows_order: takes_order && !ignores_order(call.aggfnoid),
            arguments,
            direct_arguments: list::cells(call.aggdirectargs).len(),
            of: type_of(node),
            filtered,
            distinct,
            is_strict,
            cannot_raise,
            function,
            kind: call_kind(call),
            is_null_without_rows: is_null_without_rows(call),
        })
    }

    /// The SQL has no `FILTER`, so that its last character closes the arguments. The condition is still the last
    /// argument.
    unsafe fn unfiltered_call_and_arguments(&mut self, call: &Aggref) -> IfSupported<(Sql, Vec<Scalar>)> {
        // The arguments before `WITHIN GROUP` are computed after the grouping, so they can refer to its keys.
        let direct = self.scalars(call.aggdirectargs)?;
        let group_keys = std::mem::take(&mut self.level().group_keys);
        let unfiltered = list::zeroed::<Aggref>();
        *unfiltered = Aggref { aggfilter: std::ptr::null_mut(), ..*call };
        let (sql, mut arguments) = match distinct_row(call) {
            Some(row) => {
                let fields = self.scalars(row.args)?;
                (sql!("count(DISTINCT ROW({list}))", list = Sql::parameters(1..=fields.len())), fields)
            }
            None => self.call(unfiltered.cast())?,
        };
        if !call.aggfilter.is_null() {
            arguments.push(self.scalar(call.aggfilter.cast())?);
        }
        self.level().group_keys = group_keys;
        arguments.splice(..direct.len(), direct);
        Ok((sql, arguments))
    }
}

/// Whether the aggregate gives the same for its rows in any order, but for the rounding of floats.
pub fn ignores_order(aggregate: pg_sys::Oid) -> bool {
    const FAMILIES: [&str; 7] = ["bit_", "bool_", "covar_", "range_", "regr_", "stddev", "var"];
    const NAMES: [&str; 7] = ["avg", "corr", "count", "every", "max", "min", "sum"];
    let Some(name) = builtin_name(aggregate) else { return false };
    NAMES.contains(&name.as_str()) || FAMILIES.iter().any(|family| name.starts_with(family))
}

unsafe fn sorted_arguments(call: &Aggref) -> Vec<SortedArgument> {
    let direct_arguments = list::cells(call.aggdirectargs).len();
    let mut keys = Vec::new();
    for key in list::items::<pg_sys::SortGroupClause>(call.aggorder) {
        let index = direct_arguments + target_index(call.args, key.tleSortGroupRef);
        keys.push(SortedArgument { index, operator: operator(key.sortop), nulls_first: key.nulls_first });
    }
    keys
}
