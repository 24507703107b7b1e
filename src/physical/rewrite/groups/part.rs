//! One part of a group that has been split: what it is made from, and what it gives.

use super::needs::Value;
use crate::plan::{Aggregate, Col, Expr, NodeId, Op, Plan};
use crate::sql::sql;

pub struct Part {
    /// A node with the group's keys. No other part has any of its other columns.
    pub rows: NodeId,
    /// The aggregates that give the part's results from those rows. They skip a row in which the part's own columns
    /// are all NULL, and they give NULL if no other row is there.
    pub aggregates: Vec<Aggregate>,
    /// Whether the rows are the results already, with one row for each key.
    pub is_finished: bool,
    /// Whether each key of the input is known to have a row.
    pub has_every_key: bool,
}

impl Part {
    /// A part whose rows have the results of these aggregates.
    pub fn finished(rows: NodeId, aggregates: &[Aggregate], has_every_key: bool) -> Self {
        let aggregates = aggregates.iter().map(|aggregate| Aggregate::any_value(aggregate.column)).collect();
        Self { rows, aggregates, is_finished: true, has_every_key }
    }
}

/// The rows that a part is made from.
#[derive(Clone, Copy)]
pub struct PartInput<'a> {
    pub node: NodeId,
    pub keys: &'a [Col],
    /// Whether no row of the group's input has been left out.
    pub has_every_row: bool,
}

impl PartInput<'_> {
    /// Only the rows that meet the condition, if there is one.
    pub fn filtered(self, plan: &mut Plan, condition: Option<Expr>) -> Self {
        let Some(condition) = condition else { return self };
        let node = plan.add(Op::Filter { input: self.node, conditions: vec![condition] });
        Self { node, has_every_row: false, ..self }
    }

    /// The keys, and a new column for each of the values. Gives the new columns too.
    pub fn with_values(self, plan: &mut Plan, values: &[Value]) -> (Self, Vec<Col>) {
        let mut outputs: Vec<(Col, Expr)> = self.keys.iter().map(|&key| (key, key.into())).collect();
        let mut columns = Vec::new();
        for value in values {
            let column = plan.column(value.of.clone());
            columns.push(column);
            outputs.push((column, value.expr.clone()));
        }
        (Self { node: plan.project(self.node, outputs), ..self }, columns)
    }

    /// The keys and the value, as an aggregate with `WITHIN GROUP` sees them: without the rows where it is NULL.
    pub fn with_present_value(self, plan: &mut Plan, value: &Value) -> (Self, Col) {
        let (input, columns) = self.with_values(plan, std::slice::from_ref(value));
        let column = columns[0];
        if plan.is_never_null(input.node, column) {
            return (input, column);
        }
        (input.filtered(plan, Some(Expr::new(sql!("($1 IS DISTINCT FROM NULL)"), [column]))), column)
    }

    /// The keys, and then these columns.
    pub fn keys_and(self, columns: &[Col]) -> Vec<Col> {
        [self.keys, columns].concat()
    }
}
