//! An aggregate call that running values cannot stand in for, taken apart. It may still need less than all the rows of
//! its group.

use crate::sql::{Sql, Type};

/// An *index* here is one into the arguments of the call's expression, which include its sort keys and its condition.
#[derive(Clone, Debug, PartialEq)]
pub struct CallParts {
    pub kind: CallKind,
    /// The type of each argument.
    pub types: Vec<Type>,
    pub order: Vec<SortedArgument>,
    /// The index of the condition of `FILTER`.
    pub filter: Option<usize>,
    /// Whether the result for no rows is known to be NULL.
    pub is_null_without_rows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CallKind {
    /// Any call with `DISTINCT`.
    Distinct,
    /// `count(DISTINCT (a, b))`. The arguments are the fields of the row.
    CountDistinctRows,
    /// `array_agg` of anything but arrays.
    Array,
    Mode,
    Percentile(Percentile),
    Other,
}

/// A key of the call's `ORDER BY`.
#[derive(Clone, Debug, PartialEq)]
pub struct SortedArgument {
    pub index: usize,
    pub operator: Sql,
    pub nulls_first: bool,
}

/// `percentile_cont` or `percentile_disc`, at constant fractions.
#[derive(Clone, Debug, PartialEq)]
pub struct Percentile {
    pub interpolates: bool,
    /// Each lies between 0 and 1.
    pub fractions: Vec<f64>,
    /// Whether the fractions are given as an array, so that the result is an array too.
    pub is_array: bool,
    /// Whether the sorted value is a column of numbers that is cast to `float8`.
    pub casts_column: bool,
}
