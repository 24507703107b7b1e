//! Aggregate calls, and the running values that can stand in for some of them.

use super::{Col, Expr};
use crate::sql::{Sql, Type, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub column: Col,
    /// Any SQL that is valid in the select list of a grouped query.
    pub call: Expr,
    /// Set if the result can be had without the group's rows.
    pub simple: Option<Simple>,
    /// The columns in the direct arguments of an ordered-set aggregate. Each has one value in a group, and
    /// PostgreSQL wants it in `GROUP BY`.
    pub direct: Vec<Col>,
}

impl Aggregate {
    /// Of all rows, or of those in which a value is not NULL.
    pub fn count(column: Col, argument: Option<(Expr, Type)>) -> Self {
        let call = argument
            .as_ref()
            .map_or(Expr::constant(sql!("count(*)")), |(value, _)| Expr::new(sql!("count($1)"), [value.clone()]));
        Self { column, call, simple: Some(Simple::new(AggregateFunction::Count, argument)), direct: Vec::new() }
    }

    /// Passes on a column that has one value in each group.
    pub fn dependent(column: Col, of: &Type) -> Self {
        let simple = of.equals.as_ref().map(|_| Simple::new(AggregateFunction::Dependent, None));
        Self { column, call: Expr::new(sql!("freshet.any_value($1)"), [column]), simple, direct: Vec::new() }
    }

    pub fn opaque(column: Col, call: Expr) -> Self {
        Self { column, call, simple: None, direct: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Simple {
    pub function: AggregateFunction,
    /// NULL for the rows that `FILTER` leaves out. `None` counts every row.
    pub argument: Option<(Expr, Type)>,
    pub distinct: bool,
    /// Whether the argument is known to be NULL only where a column in it is.
    pub is_strict: bool,
}

impl Simple {
    pub fn new(function: AggregateFunction, argument: Option<(Expr, Type)>) -> Self {
        Self { function, argument, distinct: false, is_strict: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum AggregateFunction {
    Count,
    Sum,
    Average,
    /// A column that the keys decide.
    Dependent,
    /// `min`, `max` and their like: `call` gives the value that the operator `beats` puts before the others.
    Extreme {
        call: Sql,
        beats: Sql,
    },
}

/// A running value of a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    pub column: Col,
    pub call: Expr,
    pub merge: Merge,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Merge {
    /// A sum that is not `finite`, such as NaN, cannot be subtracted again.
    Add {
        finite: Option<Sql>,
    },
    Extreme {
        beats: Sql,
    },
}

impl Merge {
    pub fn is_extreme(&self) -> bool {
        matches!(self, Self::Extreme { .. })
    }
}
