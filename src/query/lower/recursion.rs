//! Lowers a recursive CTE to a loop.
//!
//! Both terms are lowered as any query is. In the second, the CTE's name stands for the loop's feedback. Some hidden
//! columns then go round the loop beside the CTE's own: the level, the fields of `SEARCH` and `CYCLE`, and the keys of
//! the first term's order.

use super::lowering::{Lowering, QueryScope, Selected};
use super::reading::Reading;
use super::recursion_limits::{check_linear, limit_of};
use super::row_order::RowOrder;
use super::traces::{self, Hidden};
use crate::plan::{Col, Derivations, Expr, Loop, LoopLimit, Node, NodeId, Op, SortKey};
use crate::query::syntax::{Cte, IfSupported, SetOperation, unsupported};
use crate::sql::Type;
use std::collections::{BTreeSet, HashMap};

/// The columns of a loop that is being built.
struct LoopColumns {
    /// The CTE's columns.
    visible: Vec<Col>,
    /// Those of them that are not stored, each with its value.
    records: Vec<(Col, Expr)>,
    hidden: Vec<Hidden>,
    level: Col,
    distinct: Option<Derivations>,
}

impl LoopColumns {
    fn to_loop(&self, base: NodeId, step: NodeId) -> Loop {
        let mut values = self.visible.clone();
        values.extend(self.hidden.iter().map(|hidden| hidden.column));
        values.retain(|&column| column != self.level && column.definition_in(&self.records).is_none());
        Loop { base, step, values, level: self.level, distinct: self.distinct, limit: LoopLimit::None }
    }
}

impl Lowering {
    pub fn recursive_cte(&mut self, cte: &Cte) -> IfSupported<Selected> {
        let query = &cte.query;
        let Some(SetOperation::Combined { all, operands, types, .. }) = &query.set_operation else {
            return unsupported("a recursive CTE that is no union");
        };
        let reading = self.demands.of(query).reading;
        if !all && reading.relies_on_order {
            return unsupported("the order of the rows of a recursive CTE with UNION, without ORDER BY");
        }
        if types.is_empty() {
            return unsupported("a recursive CTE without columns");
        }
        let mut columns = self.loop_columns(cte, types, *all)?;
        self.scopes.push(QueryScope::default());
        self.ctes(query)?;

        let keeps_order = *all && reading.in_order;
        let first_term =
            if keeps_order { self.operand_in_order(query, &operands[0])? } else { self.operand(query, &operands[0])? };
        let mut order = RowOrder::default();
        let mut order_keys = Vec::new();
        if keeps_order {
            (order, order_keys) = self.order_of_rounds(&first_term.order, &mut columns);
        }
        let base = self.converted(first_term, &columns.visible, order_keys);
        let base =
            self.plan.map(base, columns.hidden.iter().map(|hidden| (hidden.column, hidden.first.clone())).collect());

        let feedback = Op::Feedback { level: columns.level, columns: columns.to_loop(base, base).columns() };
        let last_round = self.rows_of_cte(feedback, &columns);
        self.outer_scope(1).ctes.insert(cte.name.clone(), last_round);
        let second_term = self.operand(query, &operands[1])?;
        self.scopes.pop();
        let (step, limit) = self.step(second_term, &columns, reading)?;

        let rows = self.rows_of_cte(Op::Loop(Loop { limit, ..columns.to_loop(base, step) }), &columns);
        if !self.plan.free(rows.node).is_empty() {
            return unsupported("a recursive CTE that reads a column of the query around it");
        }
        Ok(Selected { order, ..rows })
    }

    fn loop_columns(&mut self, cte: &Cte, types: &[Type], keeps_duplicates: bool) -> IfSupported<LoopColumns> {
        let plan = &mut self.plan;
        let visible: Vec<Col> = types.iter().map(|of| plan.column(of.clone())).collect();
        let mut hidden = vec![Hidden::counter(plan)];
        let level = hidden[0].column;
        let mut records = Vec::new();
        for trace in &cte.traces {
            records.push((visible[trace.position], traces::lower(plan, trace, &visible, &mut hidden)?));
        }
        let distinct = (!keeps_duplicates).then(|| Derivations {
            shown: plan.column(Type::boolean()),
            count: plan.column(Type::integer()),
            supports: plan.column(Type::integer()),
            highest: plan.column(Type::bigint()),
        });
        Ok(LoopColumns { visible, records, hidden, level, distinct })
    }

    /// PostgreSQL gives the rows round by round, and each round in the order of the first rows that they follow from.
    /// Gives that order, and the values that its keys have in the first term.
    fn order_of_rounds(&mut self, first: &RowOrder, columns: &mut LoopColumns) -> (RowOrder, Vec<(Col, Expr)>) {
        let mut keys = vec![SortKey::ascending(columns.level)];
        let mut values = Vec::new();
        for key in &first.keys {
            let column = self.plan.column(self.plan.type_of(key.column).clone());
            columns.hidden.push(Hidden { column, first: column.into(), next: column.into() });
            keys.push(SortKey { column, ..key.clone() });
            values.push((column, key.column.into()));
        }
        (RowOrder { keys, is_incidental: false, is_total: false }, values)
    }

    /// The CTE's rows, from the loop or from its feedback.
    fn rows_of_cte(&mut self, op: Op, columns: &LoopColumns) -> Selected {
        let mut node = self.plan.add(op);
        if let Some(derivations) = columns.distinct
            && !self.plan.are_identical_if_equal(&columns.to_loop(node, node).values)
        {
            node = self.plan.filter(node, vec![derivations.shown.into()]);
        }
        Selected::unordered(self.plan.map(node, columns.records.clone()), columns.visible.clone())
    }

    /// The second term with the loop's columns, and when the loop is to give up.
    fn step(
        &mut self,
        mut term: Selected,
        columns: &LoopColumns,
        reading: Reading,
    ) -> IfSupported<(NodeId, LoopLimit)> {
        if reading.relies_on_order && term.order.is_asked_for() {
            return unsupported("the order that the recursive term of a CTE gives to the rows of a round");
        }
        if columns.distinct.is_some() {
            term.node = self.without_distinct(term.node);
        }
        let term = self.converted(term, &columns.visible, Vec::new());
        let inside = self.plan.inside_loop(term, columns.level);
        check_linear(&self.plan, &inside)?;
        let limit = limit_of(&self.plan, &inside, columns.distinct.is_some() && columns.records.is_empty(), reading)?;

        let passed_on: Vec<Col> = columns.hidden.iter().map(|hidden| hidden.column).collect();
        let term = self.passing_on(term, &inside, &passed_on);
        let next_values = columns.hidden.iter().map(|hidden| (hidden.column, hidden.next.clone())).collect();
        Ok((self.plan.map(term, next_values), limit))
    }

    /// A `DISTINCT` at the top of the second term removes nothing that `UNION` would keep.
    fn without_distinct(&self, id: NodeId) -> NodeId {
        match &self.plan[id].op {
            Op::Group { input, aggregates, .. } if aggregates.is_empty() => *input,
            Op::Map { input, computed } if computed.is_empty() => self.without_distinct(*input),
            _ => id,
        }
    }

    /// A copy of the nodes `inside` the loop, in which each passes on these columns of the feedback too.
    fn passing_on(&mut self, term: NodeId, inside: &BTreeSet<NodeId>, passed_on: &[Col]) -> NodeId {
        let mut copies = HashMap::new();
        for &id in inside {
            let Node { op, mut columns } = self.plan[id].clone();
            columns.retain(|column| !passed_on.contains(column));
            columns.extend(passed_on);
            let op = op.with_inputs(|input| copies.get(&input).copied().unwrap_or(input));
            copies.insert(id, self.plan.push(Node { op, columns }));
        }
        copies.get(&term).copied().unwrap_or(term)
    }
}
