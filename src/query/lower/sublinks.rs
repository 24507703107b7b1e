//! Lowers subqueries in expressions to joins.

use super::grouping::order_by;
use super::select::{Lowered, Lowering, Selected};
use crate::plan::{Aggregate, Col, Expr, JoinKind, NodeId, Op, Ranking, TopK};
use crate::query::syntax::{Scalar, ScalarKind, Sublink, Test};
use crate::sql::{Sql, Type, sql};

/// A subquery that is asked whether it has a row that meets some conditions.
struct Search {
    rows: NodeId,
    on: Vec<Expr>,
}

impl Lowering {
    /// Keeps the rows that meet the conditions. One that only tests a subquery is a semi or an anti join.
    pub fn filter(&mut self, mut node: NodeId, conditions: &[Scalar]) -> Lowered<NodeId> {
        let (later, plain): (Vec<&Scalar>, Vec<&Scalar>) = conditions.iter().partition(|it| it.has_sublink());
        let plain = plain.into_iter().map(|it| self.expr(&mut node, it)).collect::<Lowered<_>>()?;
        node = self.plan.filter(node, plain);
        for condition in later {
            let (mut kind, mut negated) = (&condition.kind, false);
            while let ScalarKind::Not(inner) = kind {
                (kind, negated) = (&inner.kind, !negated);
            }
            match kind {
                ScalarKind::Sublink(link) if matches!(link.test, Test::Exists | Test::Any(_)) => {
                    let (found, unknown) = self.searches(&mut node, link)?;
                    for Search { rows, on } in [found].into_iter().chain(unknown.filter(|_| negated)) {
                        node = self.plan.apply(node, rows, if negated { JoinKind::Anti } else { JoinKind::Semi }, on);
                    }
                }
                _ => {
                    let condition = self.expr(&mut node, condition)?;
                    node = self.plan.filter(node, vec![condition]);
                }
            }
        }
        Ok(node)
    }

    pub fn sublink(&mut self, node: &mut NodeId, link: &Sublink, of: &Type) -> Lowered<Expr> {
        match &link.test {
            Test::Single(value) => self.single_row(node, link, value),
            Test::Array => self.array(node, link, of),
            Test::Exists | Test::Any(_) => {
                let (found, unknown) = self.searches(node, link)?;
                let found = self.mark(node, found);
                Ok(match unknown.map(|search| self.mark(node, search)) {
                    Some(unknown) => Expr::new(sql!("($1 OR ($2 AND NULL))"), [found, unknown]),
                    None => found.into(),
                })
            }
        }
    }

    fn mark(&mut self, node: &mut NodeId, search: Search) -> Col {
        let mark = self.plan.column(Type::boolean());
        *node = self.plan.apply(*node, search.rows, JoinKind::Mark(mark), search.on);
        mark
    }

    /// The search for a row that makes the test true, and if there is none, for one that makes it NULL.
    fn searches(&mut self, node: &mut NodeId, link: &Sublink) -> Lowered<(Search, Option<Search>)> {
        let Selected { node: rows, columns, .. } = self.query(&link.query)?;
        let Test::Any(conditions) = &link.test else { return Ok((Search { rows, on: Vec::new() }, None)) };
        let on = self.with_outputs(columns.iter().map(Expr::from).collect(), |this| this.exprs(node, conditions))?;
        if self.plan.free(rows).is_empty() {
            self.plan.share(rows);
        }
        let unknown = match &on[..] {
            // A comparison is NULL just when a side is, so one flag is all that matters of each row.
            [Expr::Compare(_, sides)] if !sides[0].reads_any(&columns) && sides[1].reads_only(&columns) => {
                let (mut rows, is_null) = (rows, sql!("($1 IS NOT DISTINCT FROM NULL)"));
                let flag =
                    self.plan.compute(&mut rows, Expr::new(is_null.clone(), [sides[1].clone()]), &Type::boolean());
                Search {
                    rows,
                    on: vec![Expr::new(sql!("({is_null} OR $2)", is_null), [sides[0].clone(), flag.into()])],
                }
            }
            _ => {
                let all = Sql::all((1..=on.len()).map(|n| sql!("${n}", n)));
                Search { rows, on: vec![Expr::new(sql!("(({all}) IS NULL)", all), on.clone())] }
            }
        };
        Ok((Search { rows, on }, Some(unknown)))
    }

    fn single_row(&mut self, node: &mut NodeId, link: &Sublink, value: &Scalar) -> Lowered<Expr> {
        let Selected { node: rows, columns, .. } = self.query(&link.query)?;
        let mut outputs: Vec<Expr> = columns.iter().map(Expr::from).collect();
        if self.plan.has_one_row(rows) {
            *node = self.plan.apply(*node, rows, JoinKind::Inner, Vec::new());
        } else if self.has_at_most_one_row(rows) {
            *node = self.plan.apply(*node, rows, JoinKind::Left, Vec::new());
        } else {
            let count = self.plan.column(Type::bigint());
            let mut aggregates = vec![Aggregate::count(count, None)];
            for (output, &column) in outputs.iter_mut().zip(&columns) {
                let only = self.plan.column(self.plan.type_of(column).clone());
                aggregates.push(Aggregate::opaque(only, Expr::new(sql!("freshet.any_value($1)"), [column])));
                *output = Expr::new(sql!("CASE WHEN $1 <= 1 OR freshet.too_many_rows($1) THEN $2 END"), [count, only]);
            }
            let summary = self.plan.add(Op::Group { input: rows, keys: Vec::new(), aggregates });
            *node = self.plan.apply(*node, summary, JoinKind::Inner, Vec::new());
        }
        self.with_outputs(outputs, |this| this.expr(node, value))
    }

    fn has_at_most_one_row(&self, id: NodeId) -> bool {
        match &self.plan[id].op {
            Op::Map { input, .. } | Op::Filter { input, .. } => self.has_at_most_one_row(*input),
            Op::TopK(TopK { over, ranking: Ranking::RowNumber, count: 1, .. }) => over.partition.is_empty(),
            _ => self.plan.has_one_row(id),
        }
    }

    fn array(&mut self, node: &mut NodeId, link: &Sublink, of: &Type) -> Lowered<Expr> {
        let Selected { node: rows, columns, order } = self.query(&link.query)?;
        let mut arguments = vec![columns[0].into()];
        let call = sql!("array_agg($1{sorted})", sorted = order_by(&order.keys, &mut arguments));
        let array = Aggregate::opaque(self.plan.column(of.clone()), Expr::new(call, arguments));
        let result = Expr::new(sql!("coalesce($1, '{{}}')"), [array.column]);
        let summary = self.plan.add(Op::Group { input: rows, keys: Vec::new(), aggregates: vec![array] });
        *node = self.plan.apply(*node, summary, JoinKind::Inner, Vec::new());
        Ok(result)
    }

    fn with_outputs<T>(&mut self, outputs: Vec<Expr>, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope(0).outputs, outputs);
        let result = lower(self);
        self.scope(0).outputs = outer;
        result
    }
}
