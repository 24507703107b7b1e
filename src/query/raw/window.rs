//! Reads windows, and the calls of window functions.
#![allow(unsafe_op_in_unsafe_fn)]

use super::aggregate::ignores_order;
use super::function::builtin_name;
use super::literal::folded_integer;
use super::reader::{TreeReader, position_of};
use crate::pg::ffi::list;
use crate::pg::relation::types::type_of;
use crate::plan::{Ranking, Reach};
use crate::query::syntax::{IfSupported, Query, Scalar, ScalarKind, WindowClause, WindowFunction};
use crate::sql::{Sql, Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag, SortGroupClause};
use std::cmp::Reverse;

/// Beyond this offset of `lead` or `lag`, the neighbours of a few rows are most of their partition.
const FARTHEST_NEIGHBOUR: i64 = 1000;

impl TreeReader<'_> {
    /// Must come after the select list, where the calls are found.
    pub unsafe fn windows(&mut self, tree: &pg_sys::Query, query: &mut Query) -> IfSupported<()> {
        for clause in self.level().windows.clone() {
            let partition = self.sort_keys(tree, clause.partitionClause);
            let order = self.sort_keys(tree, clause.orderClause);
            query.windows.push(WindowClause { partition, order, frame: self.frame(clause)? });
        }
        query.window_sequence = sequence(&self.level().windows);
        query.window_calls = self.level().window_calls.drain(..).map(|(_, call)| call).collect();
        Ok(())
    }

    /// The frame clause with a space before it, or nothing. The type of the result has no meaning.
    unsafe fn frame(&mut self, clause: &pg_sys::WindowClause) -> IfSupported<Scalar> {
        let mut offsets = Vec::new();
        for offset in [clause.startOffset, clause.endOffset] {
            if !offset.is_null() {
                offsets.push(self.expression(offset)?);
            }
        }
        let sql = frame_sql(clause.frameOptions as u32, offsets.len());
        Ok(Scalar { kind: ScalarKind::Sql(sql, offsets), of: Type::integer() })
    }

    pub unsafe fn window_call(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        if let Some(index) = position_of(node, self.level().window_calls.iter().map(|(known, _)| *known)) {
            return Ok(ScalarKind::Window(index));
        }
        let function = &*node.cast::<pg_sys::WindowFunc>();
        let call = Scalar { kind: self.call_before_over(function)?, of: type_of(node) };
        let level = self.level();
        let window = level.windows.iter().position(|clause| clause.winref == function.winref).unwrap_or(0);
        let follows_order = follows_order(function, level.windows[window]);
        level.window_calls.push((node, WindowFunction { window, call, reach: reach(function), follows_order }));
        Ok(ScalarKind::Window(level.window_calls.len() - 1))
    }

    /// PostgreSQL prints `OVER` only within a query, so the call is printed as that of a plain function.
    unsafe fn call_before_over(&mut self, function: &pg_sys::WindowFunc) -> IfSupported<ScalarKind> {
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
        Ok(ScalarKind::Sql(sql, arguments))
    }
}

/// The offset of the frame's start is the first parameter, and that of its end is the last.
fn frame_sql(options: u32, offset_count: usize) -> Sql {
    use pg_sys::*;
    if options & FRAMEOPTION_NONDEFAULT == 0 {
        return Sql::default();
    }
    let start = sql!("$1");
    let end = sql!("${offset_count}", offset_count);
    let words = [
        (FRAMEOPTION_RANGE, sql!(" RANGE BETWEEN")),
        (FRAMEOPTION_ROWS, sql!(" ROWS BETWEEN")),
        (FRAMEOPTION_GROUPS, sql!(" GROUPS BETWEEN")),
        (FRAMEOPTION_START_UNBOUNDED_PRECEDING, sql!("UNBOUNDED PRECEDING")),
        (FRAMEOPTION_START_CURRENT_ROW, sql!("CURRENT ROW")),
        (FRAMEOPTION_START_OFFSET_PRECEDING, sql!("{start} PRECEDING", start)),
        (FRAMEOPTION_START_OFFSET_FOLLOWING, sql!("{start} FOLLOWING", start)),
        (FRAMEOPTION_END_UNBOUNDED_FOLLOWING, sql!("AND UNBOUNDED FOLLOWING")),
        (FRAMEOPTION_END_CURRENT_ROW, sql!("AND CURRENT ROW")),
        (FRAMEOPTION_END_OFFSET_PRECEDING, sql!("AND {end} PRECEDING", end)),
        (FRAMEOPTION_END_OFFSET_FOLLOWING, sql!("AND {end} FOLLOWING", end)),
        (FRAMEOPTION_EXCLUDE_CURRENT_ROW, sql!("EXCLUDE CURRENT ROW")),
        (FRAMEOPTION_EXCLUDE_GROUP, sql!("EXCLUDE GROUP")),
        (FRAMEOPTION_EXCLUDE_TIES, sql!("EXCLUDE TIES")),
    ];
    let chosen = words.into_iter().filter(|(option, _)| options & option != 0);
    Sql::join(chosen.map(|(_, word)| word), " ")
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

/// Whether the result can depend on the order of the rows that tie in the window.
unsafe fn follows_order(function: &pg_sys::WindowFunc, window: &pg_sys::WindowClause) -> bool {
    if function.winagg {
        let counts_rows = window.frameOptions as u32 & pg_sys::FRAMEOPTION_ROWS != 0;
        return counts_rows || !ignores_order(function.winfnoid);
    }
    let name = builtin_name(function.winfnoid);
    let treats_peers_alike = matches!(name.as_deref(), Some("rank" | "dense_rank" | "percent_rank" | "cume_dist"));
    !treats_peers_alike
}

unsafe fn reach(function: &pg_sys::WindowFunc) -> Reach {
    if function.winagg {
        return Reach::Partition;
    }
    match builtin_name(function.winfnoid).as_deref() {
        Some("row_number") => Reach::Ranking(Ranking::RowNumber),
        Some("rank") => Reach::Ranking(Ranking::Rank),
        Some("dense_rank") => Reach::Ranking(Ranking::DenseRank),
        Some("lead" | "lag") => match neighbour_distance(function) {
            Some(rows) if rows <= FARTHEST_NEIGHBOUR => Reach::Neighbours(rows),
            _ => Reach::Partition,
        },
        _ => Reach::Partition,
    }
}

/// How many rows away `lead` or `lag` looks, if that is a constant.
unsafe fn neighbour_distance(function: &pg_sys::WindowFunc) -> Option<i64> {
    match list::pointers::<Node>(function.args).get(1) {
        None => Some(1),
        Some(&offset) if (*offset).type_ == NodeTag::T_Const => folded_integer(offset).map(i64::abs),
        Some(_) => None,
    }
}
