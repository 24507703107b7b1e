//! Reads windows, and the calls of window functions.
#![allow(unsafe_op_in_unsafe_fn)]

use super::aggregate::ignores_order;
use super::reader::{TreeReader, position_of};
use super::window_kind::{adds_floats_in_order, follows_order, is_running_average, kind_of, sum_of};
use crate::pg::ffi::list;
use crate::pg::relation::types::type_of;
use crate::plan::{Exclusion, Fold, FoldKind, Frame, FrameBound, FrameUnit, WindowKind};
use crate::query::syntax::{AggregateCall, IfSupported, Query, Scalar, ScalarKind, WindowClause, WindowFunction};
use crate::sql::{Class, Sql, Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag, SortGroupClause};
use std::cmp::Reverse;

impl TreeReader<'_> {
    /// Must come after the select list, where the calls are found.
    pub unsafe fn windows(&mut self, tree: &pg_sys::Query, query: &mut Query) {
        for clause in self.level().windows.clone() {
            let partition = self.sort_keys(tree, clause.partitionClause);
            let order = self.sort_keys(tree, clause.orderClause);
            query.windows.push(WindowClause { partition, order });
        }
        query.window_sequence = sequence(&self.level().windows);
        query.window_calls = self.level().window_calls.drain(..).map(|(_, call)| call).collect();
    }

    pub unsafe fn window_call(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        let function = &*node.cast::<pg_sys::WindowFunc>();
        let windows = &self.level().windows;
        let window = windows.iter().position(|clause| clause.winref == function.winref).unwrap_or(0);
        let clause = windows[window];
        let is_average = is_running_average(function, clause);
        let index = match position_of(node, self.level().window_calls.iter().map(|(known, _)| *known)) {
            Some(index) => index,
            None => {
                let call = self.window_function(node, window, clause)?;
                let calls = if is_average { sum_and_count(call, function) } else { vec![call] };
                let known = &mut self.level().window_calls;
                let index = known.len();
                known.extend(calls.into_iter().map(|call| (node, call)));
                index
            }
        };
        if !is_average {
            return Ok(ScalarKind::Window(index));
        }
        let sum = Scalar { kind: ScalarKind::Window(index), of: type_of(node) };
        let count = Scalar { kind: ScalarKind::Window(index + 1), of: Type::bigint() };
        // An average begins its sum with zero, so it never gives the float -0.
        Ok(ScalarKind::Sql(sql!("(($1 + '0') / $2)"), vec![sum, count]))
    }

    unsafe fn window_function(
        &mut self,
        node: *mut Node,
        window: usize,
        clause: &pg_sys::WindowClause,
    ) -> IfSupported<WindowFunction> {
        let function = &*node.cast::<pg_sys::WindowFunc>();
        let (sql, arguments) = self.call_before_over(function)?;
        let frame = self.frame(clause)?;
        let mut total = None;
        let is_in_any_order = ignores_order(function.winfnoid) && !adds_floats_in_order(function, clause);
        if function.winagg && frame.is_whole_partition() && is_in_any_order {
            total = Some(self.as_aggregate(function, &arguments)?);
        }
        Ok(WindowFunction {
            window,
            call: Scalar { kind: ScalarKind::Sql(sql, arguments), of: type_of(node) },
            kind: kind_of(function),
            follows_order: total.is_none() && follows_order(function, frame.unit),
            frame,
            total,
        })
    }

    unsafe fn frame(&mut self, clause: &pg_sys::WindowClause) -> IfSupported<Frame<Scalar>> {
        use pg_sys::*;
        let has = |option: u32| clause.frameOptions as u32 & option != 0;
        let mut start = FrameBound::Unbounded;
        if has(FRAMEOPTION_START_OFFSET_PRECEDING) {
            start = FrameBound::Preceding(self.expression(clause.startOffset)?);
        } else if has(FRAMEOPTION_START_OFFSET_FOLLOWING) {
            start = FrameBound::Following(self.expression(clause.startOffset)?);
        } else if has(FRAMEOPTION_START_CURRENT_ROW) && !are_all_peers(clause) {
            start = FrameBound::CurrentRow;
        }
        let mut end = FrameBound::Unbounded;
        if has(FRAMEOPTION_END_OFFSET_PRECEDING) {
            end = FrameBound::Preceding(self.expression(clause.endOffset)?);
        } else if has(FRAMEOPTION_END_OFFSET_FOLLOWING) {
            end = FrameBound::Following(self.expression(clause.endOffset)?);
        } else if has(FRAMEOPTION_END_CURRENT_ROW) && !are_all_peers(clause) {
            end = FrameBound::CurrentRow;
        }

        let mut frame = Frame::between(FrameUnit::Range, start, end);
        if has(FRAMEOPTION_ROWS) {
            frame.unit = FrameUnit::Rows;
        } else if has(FRAMEOPTION_GROUPS) {
            frame.unit = FrameUnit::Groups;
        } else if frame.offsets().any(|offset| offset.of.class == Class::Interval) {
            frame.unit = FrameUnit::TimeRange;
        }
        if has(FRAMEOPTION_EXCLUDE_CURRENT_ROW) {
            frame.exclusion = Some(Exclusion::CurrentRow);
        } else if has(FRAMEOPTION_EXCLUDE_GROUP) {
            frame.exclusion = Some(Exclusion::Group);
        } else if has(FRAMEOPTION_EXCLUDE_TIES) {
            frame.exclusion = Some(Exclusion::Ties);
        }
        Ok(frame)
    }

    /// The call as a group would have it, with these arguments.
    unsafe fn as_aggregate(
        &mut self,
        function: &pg_sys::WindowFunc,
        arguments: &[Scalar],
    ) -> IfSupported<AggregateCall> {
        let aggregate = &mut *list::zeroed::<pg_sys::Aggref>();
        aggregate.xpr.type_ = NodeTag::T_Aggref;
        aggregate.aggfnoid = function.winfnoid;
        aggregate.aggtype = function.wintype;
        aggregate.aggcollid = function.wincollid;
        aggregate.inputcollid = function.inputcollid;
        aggregate.aggfilter = function.aggfilter;
        aggregate.aggstar = function.winstar;
        aggregate.aggkind = b'n' as _;
        for (number, argument) in (1..).zip(list::pointers::<Node>(function.args)) {
            let entry = pg_sys::makeTargetEntry(argument.cast(), number, std::ptr::null_mut(), false);
            aggregate.args = pg_sys::lappend(aggregate.args, entry.cast());
            aggregate.aggargtypes = pg_sys::lappend_oid(aggregate.aggargtypes, pg_sys::exprType(argument));
        }
        let mut call = self.aggregate_call(std::ptr::from_mut(aggregate).cast())?;
        // A group's arguments are read as they are before the query's `GROUP BY`, but a window comes after it.
        for (argument, own) in call.arguments.iter_mut().zip(arguments) {
            argument.kind = own.kind.clone();
        }
        Ok(call)
    }

    /// PostgreSQL prints `OVER` only within a query, so the call is printed as that of a plain function.
    unsafe fn call_before_over(&mut self, function: &pg_sys::WindowFunc) -> IfSupported<(Sql, Vec<Scalar>)> {
        let plain = pg_sys::makeFuncExpr(
            function.winfnoid,
            function.wintype,
            function.args,
            function.wincollid,
            function.inputcollid,
            pg_sys::CoercionForm::COERCE_EXPLICIT_CALL,
        );
        let (mut sql, mut arguments) = self.call(plain.cast())?;
        if function.winstar {
            sql = Sql::trusted(format!("{}(*)", sql.as_str().trim_end_matches("()")));
        }
        if !function.aggfilter.is_null() {
            arguments.push(self.scalar(function.aggfilter.cast())?);
            sql = sql!("{sql} FILTER (WHERE ${number})", sql, number = arguments.len());
        }
        Ok((sql, arguments))
    }
}

/// Without `ORDER BY`, the current row of a `RANGE` stands for the whole partition.
fn are_all_peers(clause: &pg_sys::WindowClause) -> bool {
    clause.orderClause.is_null() && clause.frameOptions as u32 & pg_sys::FRAMEOPTION_RANGE != 0
}

/// A running average cannot go on from its own result, but its sum and its count can.
fn sum_and_count(average: WindowFunction, function: &pg_sys::WindowFunc) -> Vec<WindowFunction> {
    let ScalarKind::Sql(_, arguments) = &average.call.kind else { return vec![average] };
    let of = &average.call.of;
    let mut arguments = arguments.clone();
    arguments[0] = Scalar { kind: ScalarKind::Sql(of.cast(&sql!("$1")), vec![arguments[0].clone()]), of: of.clone() };
    let is_filtered = !function.aggfilter.is_null();
    let filter = if is_filtered { sql!(" FILTER (WHERE $2)") } else { Sql::default() };
    let part = |name: Sql, kind: FoldKind, of: Type| WindowFunction {
        window: average.window,
        call: Scalar { kind: ScalarKind::Sql(sql!("{name}($1){filter}", name, filter), arguments.clone()), of },
        frame: average.frame.clone(),
        kind: WindowKind::Fold(Fold { kind, is_filtered }),
        total: None,
        follows_order: average.follows_order,
    };
    vec![part(sql!("sum"), sum_of(function.wintype), of.clone()), part(sql!("count"), FoldKind::Count, Type::bigint())]
}

/// The planner's order of windows, in which one that needs no sort of its own follows the one whose sort it uses.
unsafe fn sequence(windows: &[&pg_sys::WindowClause]) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..windows.len()).collect();
    indexes.sort_by_cached_key(|&index| {
        let mut keys = Vec::new();
        for clauses in [windows[index].partitionClause, windows[index].orderClause] {
            for clause in list::items::<SortGroupClause>(clauses) {
                let key = (clause.tleSortGroupRef, clause.sortop.to_u32(), clause.nulls_first);
                if !keys.contains(&key) {
                    keys.push(key);
                }
            }
        }
        Reverse(keys)
    });
    indexes
}
