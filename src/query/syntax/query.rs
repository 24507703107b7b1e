//! One level of `SELECT`.

use super::{AggregateCall, Scalar, WindowFunction};
use crate::plan::Source;
use crate::sql::{Sql, Type};

#[derive(Debug, Default)]
pub struct Query {
    /// Each may read those before it.
    pub ctes: Vec<Cte>,
    /// All that `FROM` names, which columns and `from` refer to by index.
    pub items: Vec<Item>,
    pub from: Joined,
    /// Stands in for `from`. The targets then read the columns of its first item.
    pub set_operation: Option<SetOperation>,
    pub grouping: Option<Grouping>,
    /// The select list, then the values that only other clauses need.
    pub targets: Vec<Scalar>,
    /// How many targets are in the select list.
    pub width: usize,
    pub windows: Vec<WindowClause>,
    /// Indexes into the windows, in the order in which PostgreSQL computes them.
    pub window_sequence: Vec<usize>,
    pub window_calls: Vec<WindowFunction>,
    pub distinct: Option<Distinct>,
    pub order: Vec<SortBy>,
    pub limit: Option<Limit>,
}

/// Clauses refer to their values by index into the targets.
#[derive(Debug)]
pub struct SortBy {
    pub target: usize,
    pub operator: Sql,
    pub nulls_first: bool,
}

#[derive(Debug)]
pub struct WindowClause {
    pub partition: Vec<SortBy>,
    pub order: Vec<SortBy>,
    pub frame: Scalar,
}

#[derive(Debug)]
pub enum Distinct {
    Rows,
    On(Vec<SortBy>),
}

#[derive(Debug)]
pub struct Limit {
    pub count: Option<Scalar>,
    pub offset: Option<Scalar>,
    pub with_ties: bool,
}

#[derive(Debug)]
pub struct Cte {
    pub name: String,
    pub query: Query,
    pub readers: usize,
}

#[derive(Debug)]
pub struct Item {
    pub kind: ItemKind,
    /// The value of a reference to the whole row, if the query has one.
    pub whole_row: Option<Scalar>,
}

#[derive(Debug)]
pub enum ItemKind {
    /// With the number, name and type of each column that the query mentions.
    Table(Source, Vec<(usize, String, Type)>),
    Subquery(Box<Query>),
    Cte {
        name: String,
        levels_up: usize,
    },
    /// SQL for `FROM` that reads no table.
    Generated {
        rows: Scalar,
        /// The number and type of each column.
        columns: Vec<(usize, Type)>,
        /// Whether the last column numbers the rows.
        has_ordinality: bool,
    },
    /// An entry that no column refers to.
    Unused,
}

#[derive(Debug)]
pub enum Joined {
    Item(usize),
    /// The rows of the product that meet the conditions.
    Inner(Vec<Joined>, Vec<Scalar>),
    /// Keeps the unmatched rows of the first, and if `full`, of the second too.
    Outer {
        sides: Box<[Joined; 2]>,
        full: bool,
        on: Vec<Scalar>,
    },
}

impl Default for Joined {
    fn default() -> Self {
        Self::Inner(Vec::new(), Vec::new())
    }
}

#[derive(Debug)]
pub enum SetOperation {
    Item(usize),
    Combined { operator: SetOperator, all: bool, operands: Vec<SetOperation>, types: Vec<Type> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetOperator {
    Union,
    Intersect,
    Except,
}

#[derive(Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Scalar>,
    /// Each as indexes into the keys. `None` is the one set of them all.
    pub sets: Option<Vec<Vec<usize>>>,
    /// The arguments of each call of `GROUPING()`.
    pub grouping_calls: Vec<Vec<usize>>,
    pub aggregates: Vec<AggregateCall>,
    pub having: Vec<Scalar>,
    /// Whether columns are read that a grouped primary key decides.
    pub has_dependents: bool,
}
