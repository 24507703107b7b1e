//! One level of `SELECT`.

use super::scalar::{AggregateCall, Scalar, WindowFunction};
use crate::plan::Source;
use crate::sql::{Sql, Type};

#[derive(Debug, Default)]
pub struct Query {
    /// Each CTE may read those before it.
    pub ctes: Vec<Cte>,
    /// All that `FROM` names, which columns and `from` refer to by index.
    pub items: Vec<Item>,
    pub from: Joined,
    /// A set operation takes the place of `from`. The targets then read the columns of its first item.
    pub set_operation: Option<SetOperation>,
    pub grouping: Option<Grouping>,
    /// The select list, then the values that only other clauses need.
    pub targets: Vec<Scalar>,
    /// How many targets are in the select list.
    pub width: usize,
    /// The names in the select list.
    pub names: Vec<String>,
    pub windows: Vec<WindowClause>,
    /// Indexes into the windows, in the order in which PostgreSQL computes them.
    pub window_sequence: Vec<usize>,
    pub window_calls: Vec<WindowFunction>,
    pub distinct: Option<Distinct>,
    pub order: Vec<SortBy>,
    pub limit: Option<Limit>,
    /// For a subquery that has taken the place of a call: values of the query around it, which it refers to by index.
    pub arguments: Vec<Scalar>,
}

/// A key of `ORDER BY`, `PARTITION BY` or `DISTINCT ON`.
#[derive(Debug)]
pub struct SortBy {
    /// An index into the targets.
    pub target: usize,
    pub operator: Sql,
    pub nulls_first: bool,
}

#[derive(Debug)]
pub struct WindowClause {
    pub partition: Vec<SortBy>,
    pub order: Vec<SortBy>,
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
    /// How often it is read, other than by itself.
    pub readers: usize,
    /// Whether it reads itself. Its query is then a union of exactly two operands, the second of which does that.
    pub is_recursive: bool,
    pub traces: Vec<Trace>,
}

/// A column that `SEARCH` or `CYCLE` adds to a recursive CTE, and that holds records.
#[derive(Debug)]
pub struct Trace {
    /// Where the CTE has this column.
    pub position: usize,
    /// The position and the name of each column that is a field of the records.
    pub fields: Vec<(usize, String)>,
    /// Whether it is an array with a record for each round so far. Otherwise it is one record, led by the depth.
    pub is_path: bool,
}

#[derive(Debug)]
pub struct Item {
    pub kind: ItemKind,
    pub alias: Option<String>,
    /// The value of a reference to the whole row, if the query has one.
    pub whole_row: Option<Scalar>,
}

#[derive(Debug)]
pub enum ItemKind {
    /// A table, with those of its columns that the query mentions.
    Table(Source, Vec<TableColumn>),
    Subquery(Box<Query>),
    Cte {
        name: String,
        levels_up: usize,
    },
    /// Rows that come from no table: those of `VALUES` or of a function.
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

impl ItemKind {
    /// The number by which the query refers to the item's column at this position.
    pub fn column_number(&self, position: usize) -> usize {
        match self {
            Self::Table(_, columns) => columns[position].number,
            Self::Generated { columns, .. } => columns[position].0,
            _ => position + 1,
        }
    }
}

#[derive(Debug)]
pub struct TableColumn {
    pub number: usize,
    pub name: String,
    pub of: Type,
}

#[derive(Debug)]
pub enum Joined {
    Item(usize),
    /// The rows of the product that meet the conditions.
    Inner(Vec<Joined>, Vec<Scalar>),
    /// An outer join keeps the unmatched rows of the first side, and if `full`, those of the second too.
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

impl SetOperation {
    pub fn first_item(&self) -> usize {
        match self {
            Self::Item(index) => *index,
            Self::Combined { operands, .. } => operands[0].first_item(),
        }
    }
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
    /// Each grouping set, as indexes into the keys. `None` for a plain `GROUP BY`.
    pub sets: Option<Vec<Vec<usize>>>,
    /// The arguments of each call of `GROUPING()`.
    pub grouping_calls: Vec<Vec<usize>>,
    pub aggregates: Vec<AggregateCall>,
    pub having: Vec<Scalar>,
    /// Whether the query reads columns that are no keys, because it groups by their table's primary key.
    pub has_dependents: bool,
}
