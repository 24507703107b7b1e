//! The operator that finds the values at some ranks of each group, such as the two in the middle.

use super::{Col, NodeId};
use crate::sql::{Sql, sql};

/// One row for each rank of each group that has input rows. It has the keys, `number`, `value`, `total` and `before`.
#[derive(Clone, Debug, PartialEq)]
pub struct Positions {
    pub input: NodeId,
    pub keys: Vec<Col>,
    /// The input's values, none of which is NULL. They are ranked in ascending order.
    pub value: Col,
    /// The input's column that says how many values a row stands for.
    pub count: Col,
    /// Each rank, from 1 for the lowest value, as SQL. `$1` is the number of values in the group.
    pub ranks: Vec<Sql>,
    /// The column that says which of the ranks a row is for, from 1.
    pub number: Col,
    /// The column that holds the number of values in the group.
    pub total: Col,
    /// The column that holds the number of values below the row's own.
    pub before: Col,
}

impl Positions {
    pub fn columns(&self) -> Vec<Col> {
        [&self.keys[..], &[self.number, self.value, self.total, self.before]].concat()
    }

    /// The rank that a row is for, from its `number` and its `total`.
    pub fn rank(&self) -> Sql {
        let cases = self
            .ranks
            .iter()
            .zip(1..)
            .map(|(rank, number): (_, usize)| sql!("WHEN {number} THEN {rank}", number, rank));
        let choice =
            sql!("CAST(CASE {number} {cases} END AS bigint)", number = self.number, cases = Sql::join(cases, " "));
        choice.fill(|_| self.total.to_sql())
    }
}
