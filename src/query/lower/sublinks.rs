//! Lowers subqueries in expressions to joins.
//!
//! `IN`, `ANY` and `ALL` have three results: true, false and NULL. So each is two searches: one for a row that makes
//! the test true, and one for a row that makes it NULL. `WHERE x NOT IN (SELECT y FROM t)` keeps the rows for which
//! both searches fail, which is two anti joins.

use super::grouping::order_by;
use super::lowering::{Lowering, Selected};
use crate::plan::{Aggregate, Col, Expr, JoinKind, NodeId, Op, Ranking, TopK};
use crate::query::syntax::{IfSupported, Query, Scalar, ScalarKind, Sublink, Test};
use crate::sql::{Sql, Type, sql};

/// A subquery that is asked whether it has a row that meets some conditions.
struct Search {
    rows: NodeId,
    on: Vec<Expr>,
}

struct Searches {
    for_true: Search,
    /// `None` for `EXISTS`, which is never NULL.
    for_null: Option<Search>,
}

impl Lowering {
    /// Keeps the rows that meet the conditions. Those without a subquery come first.
    pub fn filter(&mut self, mut node: NodeId, conditions: &[Scalar]) -> IfSupported<NodeId> {
        let (with_subquery, plain): (Vec<&Scalar>, Vec<&Scalar>) =
            conditions.iter().partition(|condition| condition.has_sublink());
        let plain = self.exprs(&mut node, plain)?;
        node = self.plan.filter(node, plain);
        for condition in with_subquery {
            node = self.filter_by_subquery(node, condition)?;
        }
        Ok(node)
    }

    /// A condition that only tests a subquery is a semi or an anti join.
    fn filter_by_subquery(&mut self, mut node: NodeId, condition: &Scalar) -> IfSupported<NodeId> {
        let mut tested = condition;
        let mut is_negated = false;
        while let ScalarKind::Not(inner) = &tested.kind {
            tested = inner;
            is_negated = !is_negated;
        }
        let link = match &tested.kind {
            ScalarKind::Sublink(link) if matches!(link.test, Test::Exists | Test::Any(_)) => link,
            _ => {
                let condition = self.expr(&mut node, condition)?;
                return Ok(self.plan.filter(node, vec![condition]));
            }
        };
        let Searches { for_true, for_null } = self.searches(&mut node, link)?;
        if !is_negated {
            return Ok(self.plan.apply(node, for_true.rows, JoinKind::Semi, for_true.on));
        }
        node = self.plan.apply(node, for_true.rows, JoinKind::Anti, for_true.on);
        if let Some(for_null) = for_null {
            node = self.plan.apply(node, for_null.rows, JoinKind::Anti, for_null.on);
        }
        Ok(node)
    }

    /// The value of a subquery in an expression, which has the type `of`.
    pub fn sublink(&mut self, node: &mut NodeId, link: &Sublink, of: &Type) -> IfSupported<Expr> {
        match &link.test {
            Test::Single(value) => self.single_row(node, &link.query, value, link.is_required),
            Test::Array => self.array(node, link, of),
            Test::Exists | Test::Any(_) => {
                let Searches { for_true, for_null } = self.searches(node, link)?;
                let is_true = self.mark(node, for_true);
                let Some(for_null) = for_null else { return Ok(is_true.into()) };
                let is_null = self.mark(node, for_null);
                Ok(Expr::new(sql!("($1 OR ($2 AND NULL))"), [is_true, is_null]))
            }
        }
    }

    /// Adds a column that tells for each row whether the search finds anything.
    fn mark(&mut self, node: &mut NodeId, search: Search) -> Col {
        let mark = self.plan.column(Type::boolean());
        *node = self.plan.apply(*node, search.rows, JoinKind::Mark(mark), search.on);
        mark
    }

    fn searches(&mut self, node: &mut NodeId, link: &Sublink) -> IfSupported<Searches> {
        let Selected { node: rows, columns, .. } = self.subquery(node, &link.query)?;
        let Test::Any(conditions) = &link.test else {
            return Ok(Searches { for_true: Search { rows, on: Vec::new() }, for_null: None });
        };
        let outputs = columns.iter().map(Expr::from).collect();
        let on = self.with_outputs(outputs, |lowering| lowering.exprs(node, conditions))?;
        if self.plan.free(rows).is_empty() {
            self.plan.share(rows);
        }
        let for_null = self.search_for_null(rows, &columns, &on);
        Ok(Searches { for_true: Search { rows, on }, for_null: Some(for_null) })
    }

    /// The search for a row for which the conditions `on` are NULL. `columns` are those of the subquery.
    fn search_for_null(&mut self, mut rows: NodeId, columns: &[Col], on: &[Expr]) -> Search {
        if let [Expr::Compare(_, sides)] = on
            && let [outer, inner] = &sides[..]
            && !outer.reads_any(columns)
            && inner.reads_only(columns)
        {
            // A comparison is NULL just when a side is, so one flag is all that matters of each row.
            let is_null = sql!("($1 IS NOT DISTINCT FROM NULL)");
            let flag = self.plan.compute(&mut rows, Expr::new(is_null.clone(), [inner.clone()]), &Type::boolean());
            // `coalesce` hides the flag's statistics. The planner takes a flag that is stored once to be true, and then
            // expects no row of the anti join.
            let either_is_null = sql!("coalesce({is_null} OR $2, false)", is_null);
            let either_is_null = Expr::new(either_is_null, [outer.clone(), flag.into()]);
            return Search { rows, on: vec![either_is_null] };
        }
        let all = Sql::all((1..=on.len()).map(|number| sql!("${number}", number)));
        Search { rows, on: vec![Expr::new(sql!("(({all}) IS NULL)", all), on.to_vec())] }
    }

    /// A value of the subquery's only row. See [`Sublink::is_required`] for the last argument.
    pub fn single_row(
        &mut self,
        node: &mut NodeId,
        query: &Query,
        value: &Scalar,
        is_required: bool,
    ) -> IfSupported<Expr> {
        let Selected { node: rows, columns, .. } = self.subquery(node, query)?;
        let mut outputs: Vec<Expr> = columns.iter().map(Expr::from).collect();
        if self.plan.has_one_row(rows) {
            let to_groups = if is_required { self.plan.apply_to_groups(*node, rows) } else { None };
            *node = to_groups.unwrap_or_else(|| self.plan.apply(*node, rows, JoinKind::Inner, Vec::new()));
        } else if self.has_at_most_one_row(rows) {
            *node = self.plan.apply(*node, rows, JoinKind::Left, Vec::new());
        } else {
            outputs = self.join_only_row(node, rows, &columns);
        }
        self.with_outputs(outputs, |lowering| lowering.expr(node, value))
    }

    /// For a subquery that may have several rows. Gives the values of its columns, which raise PostgreSQL's error if
    /// they are read while there is more than one row.
    fn join_only_row(&mut self, node: &mut NodeId, rows: NodeId, columns: &[Col]) -> Vec<Expr> {
        let count = self.plan.column(Type::bigint());
        let mut aggregates = vec![Aggregate::count(count, None)];
        let mut outputs = Vec::new();
        for &column in columns {
            let value = self.plan.column(self.plan.type_of(column).clone());
            aggregates.push(Aggregate::opaque(value, Expr::new(sql!("freshet.any_value($1)"), [column])));
            outputs.push(Expr::new(sql!("CASE WHEN $1 <= 1 OR freshet.too_many_rows($1) THEN $2 END"), [count, value]));
        }
        let summary = self.plan.add(Op::Group { input: rows, keys: Vec::new(), aggregates });
        *node = self.plan.apply(*node, summary, JoinKind::Inner, Vec::new());
        outputs
    }

    fn has_at_most_one_row(&self, id: NodeId) -> bool {
        match &self.plan[id].op {
            Op::Map { input, .. } | Op::Filter { input, .. } => self.has_at_most_one_row(*input),
            Op::TopK(TopK { over, ranking: Ranking::RowNumber, count: 1, .. }) => over.partition.is_empty(),
            _ => self.plan.has_one_row(id),
        }
    }

    fn array(&mut self, node: &mut NodeId, link: &Sublink, of: &Type) -> IfSupported<Expr> {
        let Selected { node: rows, columns, order } = self.subquery(node, &link.query)?;
        let mut arguments = vec![columns[0].into()];
        let call = sql!("array_agg($1{sorted})", sorted = order_by(&order.keys, &mut arguments));
        let array = Aggregate::opaque(self.plan.column(of.clone()), Expr::new(call, arguments));
        let result = Expr::new(sql!("coalesce($1, '{{}}')"), [array.column]);
        let summary = self.plan.add(Op::Group { input: rows, keys: Vec::new(), aggregates: vec![array] });
        *node = self.plan.apply(*node, summary, JoinKind::Inner, Vec::new());
        Ok(result)
    }

    /// Runs `lower` while the test's references to the subquery's columns stand for these values.
    fn with_outputs<T>(&mut self, outputs: Vec<Expr>, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope().outputs, outputs);
        let result = lower(self);
        self.scope().outputs = outer;
        result
    }
}
