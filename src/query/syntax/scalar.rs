//! Expressions: opaque SQL around the parts that a plan has to compute.
//!
//! `round(sum(amount) / 100, digits)` is the SQL `round($1 / 100, $2)`, with an aggregate and a column as its
//! arguments.

use super::query::Query;
use crate::plan::{AggregateFunction, CallKind, ClockValue, Comparison, Frame, Literal, SortedArgument, WindowKind};
use crate::sql::{Sql, Type};
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Scalar {
    pub kind: ScalarKind,
    pub of: Type,
}

#[derive(Clone, Debug)]
pub enum ScalarKind {
    /// A column of an item of this query, or of a query around it. `number` counts from 1, and 0 is the whole row.
    Column {
        levels_up: usize,
        item: usize,
        number: usize,
    },
    /// SQL whose parameters stand for the arguments.
    Sql(Sql, Vec<Scalar>),
    Compare(Box<Comparison>, Vec<Scalar>),
    Literal(Literal),
    /// An index into the grouping's keys.
    GroupKey(usize),
    /// An index into the grouping's aggregates.
    Aggregate {
        levels_up: usize,
        index: usize,
    },
    /// An index into the grouping's calls of `GROUPING()`.
    Grouping {
        levels_up: usize,
        index: usize,
    },
    /// An index into the query's window calls.
    Window(usize),
    /// An index into the arguments of a subquery around this scalar. The query so many levels up computes those.
    Argument {
        levels_up: usize,
        index: usize,
    },
    Clock(Box<ClockValue>),
    /// See [`crate::plan::Expr::ClockTest`]. It has no subquery.
    ClockTest(Vec<Scalar>),
    Not(Box<Scalar>),
    Sublink(Rc<Sublink>),
    /// A column of the subquery that the enclosing test is about.
    Output(usize),
    /// A whole target or grouping key that calls a set-returning function.
    Set(Box<Scalar>),
}

#[derive(Debug)]
pub struct Sublink {
    pub query: Query,
    pub test: Test,
    /// Whether this is an aggregate in a condition that drops the outer row if there is nothing to aggregate.
    pub is_required: bool,
}

#[derive(Debug)]
pub enum Test {
    Exists,
    /// Whether any row meets all the conditions, with SQL's three truth values. `ALL` is its negation.
    Any(Vec<Scalar>),
    /// A value computed from the only row, which is all NULLs if there is none.
    Single(Scalar),
    Array,
}

#[derive(Debug)]
pub struct WindowFunction {
    /// An index into the query's windows.
    pub window: usize,
    /// All that comes before `OVER`.
    pub call: Scalar,
    pub frame: Frame<Scalar>,
    pub kind: WindowKind,
    /// The same call as that of a group, if it aggregates the whole partition in any order.
    pub total: Option<AggregateCall>,
    /// Whether the result can depend on the order of rows that tie in its window.
    pub follows_order: bool,
}

#[derive(Debug)]
pub struct AggregateCall {
    /// The SQL up to where more keys of an `ORDER BY` would go, such as `string_agg($1, $2`.
    pub before_order: Sql,
    /// The rest of the SQL, such as `) FILTER (WHERE $3)`.
    pub after_order: Sql,
    /// Whether the call could have an `ORDER BY`, or more keys in the one that it has.
    pub takes_order: bool,
    /// The keys of its own `ORDER BY`.
    pub sorted_by: Vec<SortedArgument>,
    /// Whether the result can depend on the order in which it gets its rows.
    pub follows_order: bool,
    /// The condition of a `FILTER` is the last argument.
    pub arguments: Vec<Scalar>,
    /// How many arguments come before `WITHIN GROUP`. Those are computed once for each group.
    pub direct_arguments: usize,
    pub of: Type,
    pub filtered: bool,
    pub distinct: bool,
    /// Whether the first argument is NULL only where a column in it is.
    pub is_strict: bool,
    /// Whether it is known that no row makes an argument raise an error.
    pub cannot_raise: bool,
    /// Set for the aggregates that can be kept as running values.
    pub function: Option<AggregateFunction>,
    pub kind: CallKind,
    /// Whether the result for no rows is known to be NULL.
    pub is_null_without_rows: bool,
}

impl Scalar {
    pub fn has_sublink(&self) -> bool {
        match &self.kind {
            ScalarKind::Sublink(_) => true,
            ScalarKind::Sql(_, arguments) | ScalarKind::Compare(_, arguments) => {
                arguments.iter().any(Self::has_sublink)
            }
            ScalarKind::Not(inner) | ScalarKind::Set(inner) => inner.has_sublink(),
            _ => false,
        }
    }
}
