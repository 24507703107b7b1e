//! The operator for a recursive CTE.
//!
//! A loop has two inputs. Its *base* gives the first rows. Its *step* gives the rows that follow from those of the
//! round before, which it reads from an `Op::Feedback`. So the plan stays a graph without cycles:
//!
//! ```text
//! #0 scan staff               #2 feedback of c9           #5 map #4 [c9 := c9 + 1]
//! #1 map #0 [c9 := 0]         #3 scan staff               #6 loop from #1 by #5
//!                             #4 inner join #2 #3
//! ```
//!
//! The nodes 2, 4 and 5 are *inside* the loop. Node 3 is an ordinary input of the step.

use super::{Col, NodeId};

#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub base: NodeId,
    pub step: NodeId,
    /// The columns that go round the loop. Both inputs have these, and the `level`.
    pub values: Vec<Col>,
    /// Is 0 in the base, and grows by 1 in the step. This column also tells which feedback is the loop's own.
    pub level: Col,
    /// `None` for `UNION ALL`.
    pub distinct: Option<Derivations>,
    pub limit: LoopLimit,
}

/// When a loop gives up. PostgreSQL may read only some rows of a CTE, and so answer a query whose recursion has no end.
/// A loop that gives up raises an error, and the refresh then runs the query itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoopLimit {
    /// The recursion always ends, or the query reads all its rows too.
    None,
    /// When its rows are far larger than its sources.
    Size,
    /// Also after very many rounds, because each round may scan a table.
    SizeAndDepth,
}

/// The further columns of a loop that keeps each row once. They count the ways in which the base and the step give
/// that row. In such a loop a stored row's level is only known to be above that of some row that it follows from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Derivations {
    /// Whether the row is in the result. Of rows that are equal and not identical, only one is.
    pub shown: Col,
    /// The number of all its derivations.
    pub count: Col,
    /// The number of those that are not above the row's own level. These cannot depend on the row itself.
    pub supports: Col,
    /// A level that none of its derivations is above.
    pub highest: Col,
}

impl Loop {
    /// The columns of the base and of the step.
    pub fn input_columns(&self) -> Vec<Col> {
        [&self.values[..], &[self.level]].concat()
    }

    /// The columns of the operator.
    pub fn columns(&self) -> Vec<Col> {
        let mut columns = self.input_columns();
        if let Some(Derivations { shown, count, supports, highest }) = self.distinct {
            columns.extend([shown, count, supports, highest]);
        }
        columns
    }
}
