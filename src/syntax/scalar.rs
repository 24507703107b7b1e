//! Expressions: opaque SQL around the parts that a plan has to compute.

use crate::base::sql::Sql;
use crate::plan::{Comparison, Function, Type};

#[derive(Clone, Debug)]
pub struct Scalar {
    pub kind: Kind,
    pub of: Type,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Numbered from 1, with 0 for the whole row, in an item of this query or of one around it.
    Column {
        levels_up: usize,
        item: usize,
        number: usize,
    },
    /// SQL whose parameters stand for the arguments.
    Sql(Sql, Vec<Scalar>),
    Compare(Box<Comparison>, Vec<Scalar>),
    /// An index into the grouping's keys.
    GroupKey(usize),
    /// An index into the grouping's aggregates.
    Aggregate(usize),
}

#[derive(Debug)]
pub struct AggregateCall {
    pub sql: Sql,
    /// The condition of `FILTER` is the last.
    pub arguments: Vec<Scalar>,
    pub of: Type,
    pub filtered: bool,
    pub distinct: bool,
    /// Set for the aggregates that can be kept as running values.
    pub function: Option<Function>,
}
