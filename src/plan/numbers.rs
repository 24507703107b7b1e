//! The numbers of a plan's nodes and columns.
//!
//! Both are stored in users' databases: the state of node 3 is a table `store_ID_3`, with columns such as `c7`. So
//! a change to the order in which nodes or columns are added makes dynamic tables recompute.

use crate::sql::{Fragment, Sql, sql};
use std::fmt;

/// A node's position in its plan. An input always has a lower id than the nodes that read it.
pub type NodeId = usize;

/// A column, numbered from 1. Column 7 is called `c7` in all generated SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Col(pub(super) usize);

impl Col {
    /// The columns of a table that has no plan to number them.
    pub fn numbered(count: usize) -> Vec<Self> {
        (1..=count).map(Self).collect()
    }

    /// What the list first pairs this column with: its expression in a map, or its name in a scan.
    pub fn definition_in<T>(self, definitions: &[(Col, T)]) -> Option<&T> {
        definitions.iter().find(|(column, _)| *column == self).map(|(_, definition)| definition)
    }

    pub fn to_sql(self) -> Sql {
        sql!("{column}", column = self)
    }
}

impl Fragment for Col {}

impl fmt::Display for Col {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}", self.0)
    }
}
