//! One level of `SELECT`.

use super::{AggregateCall, Scalar};
use crate::plan::{Source, Type};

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
    Subquery(Query),
    Cte {
        name: String,
        levels_up: usize,
    },
    /// SQL for `FROM` that reads no table, and the types of its columns.
    Generated(Scalar, Vec<Type>),
    /// An entry that no column refers to.
    Unused,
}

#[derive(Debug)]
pub enum Joined {
    Item(usize),
    /// The rows of the product that meet the conditions.
    Inner(Vec<Joined>, Vec<Scalar>),
}

impl Default for Joined {
    fn default() -> Self {
        Self::Inner(Vec::new(), Vec::new())
    }
}

#[derive(Debug)]
pub enum SetOperation {
    Item(usize),
    UnionAll { operands: Vec<SetOperation>, types: Vec<Type> },
}

#[derive(Debug, Default)]
pub struct Grouping {
    pub keys: Vec<Scalar>,
    pub aggregates: Vec<AggregateCall>,
    pub having: Vec<Scalar>,
    /// Whether columns are read that a grouped primary key decides.
    pub has_dependents: bool,
}
