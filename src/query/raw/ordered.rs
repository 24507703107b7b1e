//! Reads windows, `DISTINCT`, `ORDER BY` and `LIMIT`.
#![allow(unsafe_op_in_unsafe_fn)]

use super::aggregate::ignores_order;
use super::level::{IfSupported, Reader, target_index, unsupported};
use crate::pg::ffi::{list, text};
use crate::pg::relation::types::{is_builtin, operator, type_of};
use crate::plan::{Literal, Ranking, Reach};
use crate::query::syntax::{Distinct, Limit, Query, Scalar, ScalarKind, SortBy, WindowClause, WindowFunction};
use crate::sql::{Sql, Type, sql};
use pgrx::pg_sys::{self, Node, NodeTag, SortGroupClause};
use std::cmp::Reverse;

/// Beyond this, the neighbours of a few rows are most of their partition.
const FARTHEST_NEIGHBOUR: i64 = 1000;

/// The value of an expression that is a constant integer.
unsafe fn integer(node: *mut Node) -> Option<i64> {
    let folded = pg_sys::eval_const_expressions(std::ptr::null_mut(), node);
    let constant = list::cast::<pg_sys::Const>(folded, NodeTag::T_Const).filter(|it| !it.constisnull)?;
    match constant.consttype {
        pg_sys::INT4OID => Some((constant.constvalue.value() as i32).into()),
        pg_sys::INT8OID => Some(constant.constvalue.value() as i64),
        _ => None,
    }
}

impl Reader<'_> {
    pub unsafe fn ordered_clauses(&mut self, query: &pg_sys::Query, read: &mut Query) -> IfSupported<()> {
        for clause in self.level(0).windows.clone() {
            let (partition, order) =
                (self.sort_keys(query, clause.partitionClause), self.sort_keys(query, clause.orderClause));
            read.windows.push(WindowClause { partition, order, frame: self.frame(clause)? });
        }
        read.window_sequence = sequence(&self.level(0).windows);
        read.window_calls = self.level(0).window_calls.drain(..).map(|(_, call)| call).collect();
        read.order = self.sort_keys(query, query.sortClause);
        let distinct = || {
            if query.hasDistinctOn { Distinct::On(self.sort_keys(query, query.distinctClause)) } else { Distinct::Rows }
        };
        read.distinct = (!query.distinctClause.is_null()).then(distinct);
        if query.hasDistinctOn && query.hasTargetSRFs {
            return unsupported("DISTINCT ON with a set-returning function in the select list");
        }
        let (count, offset) = (self.row_count(query.limitCount)?, self.row_count(query.limitOffset)?);
        let with_ties = query.limitOption == pg_sys::LimitOption::LIMIT_OPTION_WITH_TIES;
        read.limit = (count.is_some() || offset.is_some()).then_some(Limit { count, offset, with_ties });
        Ok(())
    }

    /// A row such as `(a, b)` cannot be stored, and sorts as its fields do with NULLs as their highest value.
    unsafe fn sort_keys(&mut self, query: &pg_sys::Query, clauses: *mut pg_sys::List) -> Vec<SortBy> {
        let mut keys = Vec::new();
        for clause in list::items::<SortGroupClause>(clauses) {
            let (target, operator) = (target_index(query, clause.tleSortGroupRef), operator(clause.sortop));
            match self.level(0).fields.get(&target).filter(|_| ["<", ">"].contains(&operator.as_str())) {
                Some(fields) => keys.extend(fields.iter().map(|&target| SortBy {
                    target,
                    operator: operator.clone(),
                    nulls_first: operator.as_str() == ">",
                })),
                None => keys.push(SortBy { target, operator, nulls_first: clause.nulls_first }),
            }
        }
        keys
    }

    unsafe fn row_count(&mut self, node: *mut Node) -> IfSupported<Option<Scalar>> {
        let is_all = |node| {
            list::cast::<pg_sys::Const>(pg_sys::strip_implicit_coercions(node), NodeTag::T_Const)
                .is_some_and(|it| it.constisnull)
        };
        if node.is_null() || is_all(node) {
            return Ok(None);
        }
        let is_constant = !pg_sys::checkExprHasSubLink(node);
        match is_constant.then(|| integer(node)).flatten() {
            Some(..0) => unsupported("a negative LIMIT or OFFSET"),
            Some(count) => Ok(Some(Scalar { kind: ScalarKind::Literal(Literal::integer(count)), of: Type::bigint() })),
            None => self.expression(node).map(Some),
        }
    }

    /// The frame clause with a space before it, or nothing.
    unsafe fn frame(&mut self, clause: &pg_sys::WindowClause) -> IfSupported<Scalar> {
        use pg_sys::*;
        let mut offsets = Vec::new();
        let mut placed = |node: *mut Node| -> IfSupported<Sql> {
            offsets.extend((!node.is_null()).then(|| self.expression(node)).transpose()?);
            Ok(sql!("${n}", n = offsets.len()))
        };
        let (start, end) = (placed(clause.startOffset)?, placed(clause.endOffset)?);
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
        let has = |option: u32| clause.frameOptions as u32 & option != 0;
        let chosen = words.into_iter().filter(|(option, _)| has(FRAMEOPTION_NONDEFAULT) && has(*option));
        Ok(Scalar {
            kind: ScalarKind::Sql(Sql::join(chosen.map(|(_, word)| word), " "), offsets),
            of: crate::sql::Type::integer(),
        })
    }

    pub unsafe fn window_call(&mut self, node: *mut Node) -> IfSupported<ScalarKind> {
        if let Some(index) =
            self.level(0).window_calls.iter().position(|(known, _)| pg_sys::equal(known.cast(), node.cast()))
        {
            return Ok(ScalarKind::Window(index));
        }
        // PostgreSQL prints `OVER` only within a query, so the call is printed as that of a plain function.
        let function = &*node.cast::<pg_sys::WindowFunc>();
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        let plain = pg_sys::makeFuncExpr(
            function.winfnoid,
            function.wintype,
            function.args,
            function.wincollid,
            function.inputcollid,
            form,
        );
        let (mut sql, mut arguments) = self.call(plain.cast())?;
        if function.winstar {
            sql = Sql::trusted(format!("{}(*)", sql.as_str().trim_end_matches("()")));
        }
        if !function.aggfilter.is_null() {
            arguments.push(self.scalar(function.aggfilter.cast())?);
            sql = sql!("{sql} FILTER (WHERE ${n})", sql, n = arguments.len());
        }
        let call = Scalar { kind: ScalarKind::Sql(sql, arguments), of: type_of(node) };
        let level = self.level(0);
        let window = level.windows.iter().position(|it| it.winref == function.winref).unwrap_or(0);
        let follows_order = follows_order(function, level.windows[window]);
        level.window_calls.push((node, WindowFunction { window, call, reach: reach(function), follows_order }));
        Ok(ScalarKind::Window(level.window_calls.len() - 1))
    }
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

unsafe fn follows_order(function: &pg_sys::WindowFunc, window: &pg_sys::WindowClause) -> bool {
    if function.winagg {
        let counts_rows = window.frameOptions as u32 & pg_sys::FRAMEOPTION_ROWS != 0;
        return counts_rows || !ignores_order(function.winfnoid);
    }
    let name = text::owned(pg_sys::get_func_name(function.winfnoid)).unwrap_or_default();
    let treats_peers_alike = matches!(name.as_str(), "rank" | "dense_rank" | "percent_rank" | "cume_dist");
    !(is_builtin(function.winfnoid) && treats_peers_alike)
}

unsafe fn reach(function: &pg_sys::WindowFunc) -> Reach {
    let offset = |node: &*mut Node| list::cast::<pg_sys::Const>(*node, NodeTag::T_Const).and_then(|_| integer(*node));
    match text::owned(pg_sys::get_func_name(function.winfnoid))
        .filter(|_| is_builtin(function.winfnoid) && !function.winagg)
        .as_deref()
    {
        Some("row_number") => Reach::Ranking(Ranking::RowNumber),
        Some("rank") => Reach::Ranking(Ranking::Rank),
        Some("dense_rank") => Reach::Ranking(Ranking::DenseRank),
        Some("lead" | "lag") => {
            let rows = list::pointers(function.args).get(1).map_or(Some(1), offset).map(i64::abs);
            rows.filter(|&rows| rows <= FARTHEST_NEIGHBOUR).map_or(Reach::Partition, Reach::Neighbours)
        }
        _ => Reach::Partition,
    }
}
