//! Lowers expressions, and adds their values to a node as columns.

use super::lowering::Lowering;
use crate::plan::{Col, Expr, NodeId, Op, Over, SortKey};
use crate::query::syntax::{IfSupported, Query, Scalar, ScalarKind, SortBy, unsupported};
use crate::sql::{Sql, sql};

impl Lowering {
    /// The scalar as an expression over the rows of `node`. A subquery in the scalar is joined to that node.
    pub fn expr(&mut self, node: &mut NodeId, scalar: &Scalar) -> IfSupported<Expr> {
        Ok(match &scalar.kind {
            ScalarKind::Column { levels_up, item, number } => {
                match self.outer_scope(*levels_up).columns.get(&(*item, *number)) {
                    Some(column) => column.into(),
                    None => return unsupported("a column that is out of reach"),
                }
            }
            ScalarKind::Sql(sql, arguments) => Expr::Sql(sql.clone(), self.exprs(node, arguments)?),
            ScalarKind::Compare(comparison, sides) => Expr::Compare(comparison.clone(), self.exprs(node, sides)?),
            ScalarKind::GroupKey(index) => self.scope().group_keys[*index].into(),
            ScalarKind::Aggregate { levels_up, index } => self.outer_scope(*levels_up).aggregates[*index].into(),
            ScalarKind::Grouping { levels_up, index } => self.outer_scope(*levels_up).grouping_calls[*index].into(),
            ScalarKind::Window(index) => self.scope().window_calls[*index].into(),
            ScalarKind::Output(index) => self.scope().outputs[*index].clone(),
            ScalarKind::Argument { levels_up, index } => self.argument(*levels_up, *index)?,
            ScalarKind::Literal(literal) => Expr::Literal(literal.clone()),
            ScalarKind::Clock(value) => Expr::Clock(value.clone()),
            ScalarKind::ClockTest(parts) => Expr::ClockTest(self.exprs(node, parts)?),
            ScalarKind::Not(inner) => Expr::new(sql!("(NOT $1)"), [self.expr(node, inner)?]),
            ScalarKind::Sublink(link) => self.sublink(node, link, &scalar.of)?,
            ScalarKind::Set(inner) => self.expr(node, inner)?,
        })
    }

    pub fn exprs<'a>(
        &mut self,
        node: &mut NodeId,
        scalars: impl IntoIterator<Item = &'a Scalar>,
    ) -> IfSupported<Vec<Expr>> {
        scalars.into_iter().map(|scalar| self.expr(node, scalar)).collect()
    }

    /// Adds each scalar to `node` as a column.
    pub fn columns(&mut self, node: &mut NodeId, scalars: &[Scalar]) -> IfSupported<Vec<Col>> {
        let values = self.exprs(node, scalars)?;
        let mut columns = Vec::new();
        let mut sets = Vec::new();
        for (scalar, value) in scalars.iter().zip(values) {
            if let ScalarKind::Set(_) = scalar.kind {
                let column = self.plan.column(scalar.of.clone());
                sets.push((column, value));
                columns.push(column);
            } else {
                columns.push(self.plan.compute(node, value, &scalar.of));
            }
        }
        if !sets.is_empty() {
            self.expand_sets(node, sets);
        }
        Ok(columns)
    }

    /// Set-returning functions stay together in a select list of their own, so that they still run in step.
    fn expand_sets(&mut self, node: &mut NodeId, sets: Vec<(Col, Expr)>) {
        let (mut added, values): (Vec<Col>, Vec<Expr>) = sets.into_iter().unzip();
        let mut item = Expr::new(sql!("(SELECT {list})", list = Sql::parameters(1..=values.len())), values);
        if self.scope().keeps_order {
            let outer_order = std::mem::take(&mut self.scope().order);
            let outer_order = self.without_ties(node, &outer_order);
            let inner_order = self.number_rows(&mut item, &mut added);
            self.scope().order = outer_order.around(&inner_order);
        }
        *node = self.plan.add(Op::Expand { input: *node, item, added, optional: None });
    }

    /// The columns of the targets with these indexes. Those that are not computed yet are added to `node`.
    pub fn targets(&mut self, node: &mut NodeId, query: &Query, wanted: &[usize]) -> IfSupported<Vec<Col>> {
        let mut missing = wanted.to_vec();
        missing.retain(|index| !self.scope().targets.contains_key(index));
        missing.sort();
        missing.dedup();
        let scalars: Vec<Scalar> = missing.iter().map(|&index| query.targets[index].clone()).collect();
        let columns = self.columns(node, &scalars)?;
        self.scope().targets.extend(missing.into_iter().zip(columns));
        Ok(wanted.iter().map(|index| self.scope().targets[index]).collect())
    }

    pub fn sort_keys(&mut self, node: &mut NodeId, query: &Query, clauses: &[SortBy]) -> IfSupported<Vec<SortKey>> {
        let targets: Vec<usize> = clauses.iter().map(|clause| clause.target).collect();
        let columns = self.targets(node, query, &targets)?;
        let mut keys = Vec::new();
        for (clause, column) in clauses.iter().zip(columns) {
            keys.push(SortKey { column, operator: clause.operator.clone(), nulls_first: clause.nulls_first });
        }
        Ok(keys)
    }

    /// The partition and the order of a window, or of `DISTINCT ON`.
    pub fn over(
        &mut self,
        node: &mut NodeId,
        query: &Query,
        partition: &[SortBy],
        order: &[SortBy],
    ) -> IfSupported<Over> {
        let targets: Vec<usize> = partition.iter().map(|clause| clause.target).collect();
        let mut partition = self.targets(node, query, &targets)?;
        partition.sort();
        partition.dedup();
        let order = self.sort_keys(node, query, order)?;
        Ok(Over { partition, order })
    }
}
