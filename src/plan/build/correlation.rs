//! Joins to an input that reads columns of the outer rows, as subqueries and `LATERAL` do.
//!
//! No rule can refresh such an input, because its rows differ for each outer row. So [`Plan::apply`] makes it
//! independent, by the first of four methods that works:
//!
//! 1. The input's top operator moves above the join, where it can see the outer row. This file does that.
//! 2. The input's conditions on the outer row move up into the join. See `hoist.rs`.
//! 3. The input picks the row that is nearest to a value of the outer row, and becomes an as-of join. See `nearest.rs`.
//! 4. The input is computed for each distinct value of the outer columns. See `bindings.rs`.
//!
//! For example, `customers, LATERAL (SELECT amount * rate FROM orders WHERE buyer = id)` has a map over a filter as
//! its input. Both move up, and leave a map over the plain join `customers JOIN orders ON buyer = id`.

use crate::plan::{Aggregate, AggregateFunction, Col, Expr, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::{Type, sql};

impl Plan {
    /// Joins each row of `outer` to the rows that `inner` has for it.
    pub fn apply(&mut self, outer: NodeId, inner: NodeId, mut kind: JoinKind, mut on: Vec<Expr>) -> NodeId {
        let outer_columns = self[outer].columns.clone();
        if !self.depends_on(inner, &outer_columns) {
            return self.join(outer, inner, kind, on);
        }
        let always_matches = kind == JoinKind::Left && on.iter().all(Expr::is_true);
        if (always_matches || kind == JoinKind::Semi) && self.has_one_row(inner) {
            kind = JoinKind::Inner;
        }
        if let Some(node) = self.move_above_join(outer, inner, kind, &on) {
            return node;
        }
        if let Some(hoisted) = self.hoist(inner, &outer_columns) {
            on.extend(hoisted.conditions);
            return self.join(outer, hoisted.node, kind, on);
        }
        if let Some(node) = self.apply_nearest(outer, inner, kind, &on) {
            return node;
        }
        self.apply_per_binding(outer, inner, kind, on)
    }

    /// Joins each outer row to the aggregates of its rows in `inner`, and drops the outer rows that have none there.
    /// Gives `None` unless `inner` is correlated by equalities alone.
    pub fn apply_to_groups(&mut self, outer: NodeId, inner: NodeId) -> Option<NodeId> {
        let outer_columns = self[outer].columns.clone();
        if !self.depends_on(inner, &outer_columns) {
            return None;
        }
        let hoisted = self.hoist_single_group(inner, &outer_columns)?;
        Some(self.join(outer, hoisted.node, JoinKind::Inner, hoisted.conditions))
    }

    /// The join with the top operator of `inner` moved above it, if that keeps its meaning.
    fn move_above_join(&mut self, outer: NodeId, inner: NodeId, kind: JoinKind, on: &[Expr]) -> Option<NodeId> {
        if self.is_shared(inner) {
            return None;
        }
        let op = self[inner].op.clone();
        let columns = [&self[outer].columns[..], &self[inner].columns].concat();
        match (op, kind) {
            (op, JoinKind::Inner) => {
                let joined = self.move_above_product(outer, inner, op)?;
                let joined = self.keep(joined, columns);
                Some(self.filter(joined, on.to_vec()))
            }
            // `LEFT JOIN LATERAL f(...)` is an expansion of the outer rows that keeps those without a match.
            (Op::Expand { input, item, added, optional: None }, JoinKind::Left)
                if self[input].op == Op::Unit && !on.iter().any(Expr::reads_clock) =>
            {
                let expanded = self.add(Op::Expand { input: outer, item, added, optional: Some(on.to_vec()) });
                Some(self.keep(expanded, columns))
            }
            // These joins pass on no right column, so the map is only needed in their conditions.
            (Op::Map { input, computed }, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
                if !self.free_in(&self[inner].op).is_empty() =>
            {
                let on = on.iter().map(|condition| condition.inline(&computed)).collect();
                Some(self.apply(outer, input, kind, on))
            }
            _ => None,
        }
    }

    /// As [`Self::move_above_join`], for an inner join without conditions. `op` is the operator of `inner`.
    fn move_above_product(&mut self, outer: NodeId, inner: NodeId, op: Op) -> Option<NodeId> {
        match op {
            Op::Filter { input, conditions } => {
                let joined = self.apply(outer, input, JoinKind::Inner, Vec::new());
                Some(self.filter(joined, conditions))
            }
            Op::Map { .. } | Op::Expand { .. } => {
                let op = op.with_inputs(|input| self.apply(outer, input, JoinKind::Inner, Vec::new()));
                Some(self.add(op))
            }
            Op::Group { keys, .. } if keys.is_empty() => {
                let outer_columns = self[outer].columns.clone();
                let hoisted = self.hoist_keyed(inner, &outer_columns)?;
                Some(self.join_single_group(outer, hoisted.node, hoisted.conditions))
            }
            _ => None,
        }
    }

    /// Joins each outer row to its one group. An outer row without a group gets what the aggregates give for no rows,
    /// as the subquery would have: 0 for a count.
    pub(super) fn join_single_group(&mut self, outer: NodeId, grouped: NodeId, on: Vec<Expr>) -> NodeId {
        let Node { op: Op::Group { input, keys, mut aggregates }, mut columns } = self[grouped].clone() else {
            return self.join(outer, grouped, JoinKind::Left, on);
        };
        let row_count = self.column(Type::bigint());
        let mut results = Vec::new();
        for aggregate in &aggregates {
            if let Some(result) = self.result_even_without_rows(aggregate, row_count) {
                results.push((aggregate.column, result));
            }
        }
        aggregates.push(Aggregate::count(row_count, None));
        columns.push(row_count);
        let grouped = self.push(Node { op: Op::Group { input, keys, aggregates }, columns });
        let joined = self.join(outer, grouped, JoinKind::Left, on);
        self.map(joined, results)
    }

    /// The aggregate's result after a left join to its group, unless the join's NULL is already right.
    fn result_even_without_rows(&self, aggregate: &Aggregate, row_count: Col) -> Option<Expr> {
        match &aggregate.simple {
            Some(simple) if simple.function == AggregateFunction::Count => {
                Some(Expr::new(sql!("coalesce($1, 0)"), [aggregate.column]))
            }
            Some(_) => None,
            None if aggregate.parts.as_ref().is_some_and(|parts| parts.is_null_without_rows) => None,
            // Only PostgreSQL knows what any other aggregate gives, so that is called on no rows.
            None => {
                let call_on_nulls = aggregate.call.replace(&|part| Some(Expr::null(self.type_of(part.as_column()?))));
                let choice = sql!("CASE WHEN $1 > 0 THEN $2 ELSE (SELECT $3 WHERE false) END");
                Some(Expr::new(choice, [row_count.into(), aggregate.column.into(), call_on_nulls]))
            }
        }
    }
}
