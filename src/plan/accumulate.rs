//! The operator that keeps running values for each group, in place of the group's rows.

use super::{Col, Expr, NodeId};
use crate::sql::Sql;

/// One row of running values for each combination of keys and subgroup keys that has any input rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulate {
    pub input: NodeId,
    pub keys: Vec<Col>,
    /// These split a group whose keys are equal but not identical, such as `1.0` and `1.00`.
    pub subgroup_keys: Vec<Col>,
    /// The column that holds the number of input rows.
    pub count: Col,
    pub accumulators: Vec<Accumulator>,
}

impl Accumulate {
    /// The keys, then the subgroup keys.
    pub fn grouping(&self) -> Vec<Col> {
        [&self.keys[..], &self.subgroup_keys].concat()
    }

    /// Whether it keeps an exact sum of floats, where PostgreSQL rounds after each row.
    pub fn adds_floats(&self) -> bool {
        self.accumulators.iter().any(|accumulator| accumulator.merge == Merge::Totals { of_floats: true })
    }
}

/// A running value of a group.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulator {
    pub column: Col,
    /// The aggregate call that computes the value from rows, such as `sum(c3)`.
    pub call: Expr,
    pub merge: Merge,
}

/// How a running value is combined with the values of the rows that came and went.
#[derive(Clone, Debug, PartialEq)]
pub enum Merge {
    /// By adding and subtracting. If the type has a NaN or an infinity, which cannot be subtracted again, `finite`
    /// tests that `$1` is neither.
    Add { finite: Option<Sql> },
    /// By adding and subtracting totals, which `src/totals/` describes.
    Totals { of_floats: bool },
    /// By keeping the better value. The operator `beats` is `<` for a minimum and `>` for a maximum.
    Extreme { beats: Sql },
}
