//! Aggregate calls, and the running values that can stand in for some of them.

use super::{Col, Expr, Type};
use crate::base::sql::Sql;

#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub column: Col,
    /// Any SQL that is valid in the select list of a grouped query.
    pub call: Expr,
    /// Set if the result can be had without the group's rows.
    pub simple: Option<Simple>,
}

impl Aggregate {
    pub fn opaque(column: Col, call: Expr) -> Self {
        Self { column, call, simple: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Simple {
    pub function: Function,
    /// NULL for the rows that `FILTER` leaves out. `None` counts every row.
    pub argument: Option<(Expr, Type)>,
    pub distinct: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Average,
    /// A column that the keys decide, because they hold its table's primary key.
    Dependent,
    /// `min`, `max` and their like: `call` gives the value that `($1 beats $2)` all the others.
    Extreme {
        call: Sql,
        beats: Sql,
    },
}

/// A running value of a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Measure {
    pub column: Col,
    pub call: Expr,
    pub merge: Merge,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Merge {
    Add,
    Extreme { call: Sql, beats: Sql },
}
