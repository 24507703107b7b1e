//! The state while a query is lowered: the plan so far, and what the query's names stand for in it.

use super::demand::Demands;
use super::row_order::RowOrder;
use crate::plan::{Col, Expr, NodeId, Plan};
use crate::query::syntax::Query;
use std::collections::HashMap;

/// A node, and those of its columns that are a query's select list.
#[derive(Clone)]
pub struct Selected {
    pub node: NodeId,
    pub columns: Vec<Col>,
    /// The order in which PostgreSQL would give the rows, as far as that is known.
    pub order: RowOrder,
}

impl Selected {
    pub fn unordered(node: NodeId, columns: Vec<Col>) -> Self {
        Self { node, columns, order: RowOrder::default() }
    }
}

/// What the names of one query level stand for.
#[derive(Default)]
pub struct QueryScope {
    pub ctes: HashMap<String, Selected>,
    /// The columns of `FROM`, by the index of their item and their number in it.
    pub columns: HashMap<(usize, usize), Col>,
    pub group_keys: Vec<Col>,
    pub aggregates: Vec<Col>,
    pub grouping_calls: Vec<Col>,
    pub window_calls: Vec<Col>,
    /// The targets that have been computed, by index.
    pub targets: HashMap<usize, Col>,
    /// The order of the rows so far.
    pub order: RowOrder,
    /// Whether anything reads the order of the clause that is being lowered.
    pub keeps_order: bool,
    /// The columns of the subquery whose test is being lowered.
    pub outputs: Vec<Expr>,
    /// The arguments of the subquery that is being lowered, if it has taken the place of a call.
    pub arguments: Vec<Expr>,
}

/// What a plan does where SQL leaves the order of rows open.
#[derive(Clone, Copy, PartialEq)]
pub enum Ties {
    /// It may choose an order.
    Broken,
    /// It has no sort key that the query lacks, so that its ties are those of the query.
    Open,
}

/// A method that takes `node: &mut NodeId` may put operators on top of that node, and leaves the new top there.
pub struct Lowering {
    pub plan: Plan,
    /// One for each query around the current clause, innermost last.
    pub scopes: Vec<QueryScope>,
    pub demands: Demands,
    pub ties: Ties,
}

impl Lowering {
    pub fn new(query: &Query) -> Self {
        Self { plan: Plan::default(), scopes: Vec::new(), demands: Demands::new(query), ties: Ties::Broken }
    }

    /// The scope of the innermost query.
    pub fn scope(&mut self) -> &mut QueryScope {
        self.outer_scope(0)
    }

    pub fn outer_scope(&mut self, levels_up: usize) -> &mut QueryScope {
        let index = self.scopes.len() - 1 - levels_up;
        &mut self.scopes[index]
    }

    /// A new column of the same type, with its value, on top of `node`.
    pub fn copy_column(&mut self, node: &mut NodeId, original: Col) -> Col {
        let copy = self.plan.column(self.plan.type_of(original).clone());
        *node = self.plan.map(*node, vec![(copy, original.into())]);
        copy
    }

    /// Each column with a NULL of its type.
    pub fn nulls(&self, columns: impl IntoIterator<Item = Col>) -> Vec<(Col, Expr)> {
        columns.into_iter().map(|column| (column, Expr::null(self.plan.type_of(column)))).collect()
    }
}
