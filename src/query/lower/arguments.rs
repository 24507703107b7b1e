//! Lowers a subquery that has taken the place of a call. Its arguments are computed first, as values of the caller.

use super::lowering::{Lowering, Selected};
use crate::plan::{Expr, JoinKind, NodeId, Op};
use crate::query::syntax::{IfSupported, Query, unsupported};

impl Lowering {
    /// Lowers a subquery in an expression over the rows of `node`. A subquery in an argument is joined to that node.
    pub fn subquery(&mut self, node: &mut NodeId, query: &Query) -> IfSupported<Selected> {
        let arguments = self.exprs(node, &query.arguments)?;
        let earlier = std::mem::replace(&mut self.scope().arguments, arguments);
        let selected = self.query(query);
        self.scope().arguments = earlier;
        selected
    }

    /// Lowers a subquery in `FROM`. A subquery in an argument is joined to it.
    pub fn subquery_in_from(&mut self, query: &Query) -> IfSupported<Selected> {
        if query.arguments.is_empty() {
            return self.query(query);
        }
        let mut arguments = self.plan.add(Op::Unit);
        let mut selected = self.subquery(&mut arguments, query)?;
        if self.plan[arguments].op != Op::Unit {
            selected.node = self.plan.apply(arguments, selected.node, JoinKind::Inner, Vec::new());
        }
        Ok(selected)
    }

    /// The value of an argument of the call that the query so many levels up makes.
    pub fn argument(&mut self, levels_up: usize, index: usize) -> IfSupported<Expr> {
        match self.outer_scope(levels_up).arguments.get(index) {
            Some(value) => Ok(value.clone()),
            None => unsupported("an argument of a SQL function that is out of reach"),
        }
    }
}
