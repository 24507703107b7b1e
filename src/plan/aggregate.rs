//! The aggregate calls of a `GROUP BY`.

use super::{CallParts, Col, Expr};
use crate::sql::{Sql, Type, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub column: Col,
    /// Any SQL that is valid in the select list of a grouped query.
    pub call: Expr,
    /// The call taken apart, if its result can be kept up to date without reading the group's rows.
    pub simple: Option<Simple>,
    /// What is known of a call that is not simple.
    pub parts: Option<CallParts>,
    /// The columns in the direct arguments of an ordered-set aggregate. Each has one value in a group, and
    /// PostgreSQL wants it in `GROUP BY`.
    pub direct: Vec<Col>,
}

impl Aggregate {
    /// Counts the rows in which the argument is not NULL, or all rows if there is no argument.
    pub fn count(column: Col, argument: Option<(Expr, Type)>) -> Self {
        let call = match &argument {
            Some((value, _)) => Expr::new(sql!("count($1)"), [value.clone()]),
            None => Expr::constant(sql!("count(*)")),
        };
        Self { simple: Some(Simple::new(AggregateFunction::Count, argument)), ..Self::opaque(column, call) }
    }

    /// Passes on a column that has one value in each group. If its type can be grouped, it can become a key.
    pub fn dependent(column: Col, of: &Type) -> Self {
        let mut aggregate = Self::any_value(column);
        if of.equals.is_some() {
            aggregate.simple = Some(Simple::new(AggregateFunction::Dependent, None));
        }
        aggregate
    }

    /// Passes on any of the column's values that is not NULL.
    pub fn any_value(column: Col) -> Self {
        Self::opaque(column, Expr::new(sql!("freshet.any_value($1)"), [column]))
    }

    /// A call whose result can only be had from all the rows of its group.
    pub fn opaque(column: Col, call: Expr) -> Self {
        Self { column, call, simple: None, parts: None, direct: Vec::new() }
    }
}

/// An aggregate call that running values can stand in for.
#[derive(Clone, Debug, PartialEq)]
pub struct Simple {
    pub function: AggregateFunction,
    /// The argument is NULL for the rows that `FILTER` leaves out. `count(*)` has none. The two arguments of
    /// `corr(y, x)` and its like are one `point`.
    pub argument: Option<(Expr, Type)>,
    pub distinct: bool,
    /// Whether the argument is known to be NULL only where a column in it is.
    pub is_strict: bool,
    /// Whether it is known that no row makes the argument raise an error.
    pub cannot_raise: bool,
}

impl Simple {
    pub fn new(function: AggregateFunction, argument: Option<(Expr, Type)>) -> Self {
        Self { function, argument, distinct: false, is_strict: false, cannot_raise: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AggregateFunction {
    Count,
    Sum,
    Average,
    /// The variance of exact numbers, or its root, the standard deviation.
    Variance {
        is_of_sample: bool,
        is_root: bool,
    },
    /// An aggregate that follows from totals, which `src/totals/` describes. `call` gives the totals of the argument
    /// `$1`, and `result` gives the result from the totals `$1`.
    Totals {
        call: Sql,
        result: Sql,
        of_floats: bool,
    },
    /// A column that the keys decide.
    Dependent,
    /// `min`, `max` and their like. For a maximum, `call` is `max($1)` and the operator `beats` is `>`.
    Extreme {
        call: Sql,
        beats: Sql,
    },
}
