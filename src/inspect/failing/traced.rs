//! Rows that know where their values come from.
//!
//! In `orders JOIN rates`, each row has two *origin* columns: one names its order, and one its rate. The origin of
//! `amount` is the first, and that of `rate` the second. So an error in `1 / rate` is laid to the rate alone.

use crate::delta::clauses::subquery;
use crate::plan::{Col, Expr};
use crate::sql::{Sql, sql};
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Traced {
    /// Cannot fail.
    pub query: Sql,
    /// Each column of the query, with the origin columns of its value.
    pub columns: BTreeMap<Col, Vec<Col>>,
    /// The origin columns of the row as a whole.
    pub identity: Vec<Col>,
    /// The plan's columns in terms of the query's. As in PostgreSQL, a value is computed only where it is needed, so a
    /// row that a later join drops raises no error.
    pub values: Vec<(Col, Expr)>,
}

impl Traced {
    /// The rows as an item of `FROM`.
    pub fn item(&self) -> Sql {
        subquery(&self.query, sql!("input"))
    }

    /// A select list of all the columns, and then of the others.
    pub fn list_and(&self, others: impl IntoIterator<Item = Sql>) -> Sql {
        Sql::list(self.columns.keys().map(|column| column.to_sql()).chain(others))
    }

    /// An expression of the plan, in terms of the query's columns.
    pub fn value(&self, expression: impl Into<Expr>) -> Expr {
        expression.into().inline(&self.values)
    }

    pub fn define(&mut self, column: Col, value: Expr) {
        self.values.retain(|(known, _)| *known != column);
        self.values.push((column, value));
    }

    /// The origin columns of expressions over the query's columns.
    pub fn origins<'a>(&self, values: impl IntoIterator<Item = &'a Expr>) -> Vec<Col> {
        let read = values.into_iter().flat_map(Expr::columns);
        distinct(read.filter_map(|column| self.columns.get(&column)).flatten().copied())
    }

    /// The columns of both, for a query that joins them.
    pub fn beside(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.columns.extend(other.columns.clone());
        both.identity.extend(&other.identity);
        for (column, value) in &other.values {
            both.define(*column, value.clone());
        }
        both
    }

    pub fn with_query(&self, query: Sql) -> Self {
        Self { query, ..self.clone() }
    }
}

/// Each column once, in the order of their first mentions.
pub fn distinct(columns: impl IntoIterator<Item = Col>) -> Vec<Col> {
    let mut found = Vec::new();
    for column in columns {
        if !found.contains(&column) {
            found.push(column);
        }
    }
    found
}
