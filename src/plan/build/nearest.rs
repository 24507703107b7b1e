//! Turns a correlated input that picks the nearest row into an as-of join. These two are such inputs:
//!
//! ```sql
//! SELECT rate FROM rates WHERE currency = sale.currency AND since <= sale.at ORDER BY since DESC LIMIT 1
//! SELECT max(since) FROM rates WHERE currency = sale.currency AND since <= sale.at
//! ```
//!
//! The join gives each outer row one row. Whatever the input does to that row afterwards is done above the join.

use super::as_of::Nearest;
use crate::plan::{AggregateFunction, Col, Expr, JoinKind, NodeId, Op, Plan, Ranking, SortKey, TopK};
use crate::sql::{Class, Family, sql};

/// Each map above the nearest row is inlined, which could double its expressions.
const MOST_STEPS: usize = 8;

/// The input's row for each outer row, in terms of an as-of join.
struct Picked {
    join: Nearest,
    /// The input's columns that the join does not have as they are.
    definitions: Vec<(Col, Expr)>,
    /// The input has a row where all these hold.
    conditions: Vec<Expr>,
}

impl Plan {
    pub(super) fn apply_nearest(
        &mut self,
        outer: NodeId,
        inner: NodeId,
        kind: JoinKind,
        on: &[Expr],
    ) -> Option<NodeId> {
        let mut picked = self.picked(outer, inner, MOST_STEPS)?;
        let own_conditions = on.iter().filter(|condition| !condition.is_true());
        picked.conditions.extend(own_conditions.map(|condition| condition.inline(&picked.definitions)));
        let values = picked.definitions.iter().map(|(_, value)| value);
        if values.chain(&picked.conditions).any(Expr::reads_clock) {
            return None;
        }

        let mut node = picked.join.node;
        let mut outputs: Vec<(Col, Expr)> = self[outer].columns.iter().map(|&column| (column, column.into())).collect();
        let has_row = all_hold(&picked.conditions);
        match kind {
            JoinKind::Inner | JoinKind::Semi => node = self.filter(node, picked.conditions.clone()),
            JoinKind::Anti => node = self.filter(node, vec![Expr::new(sql!("(NOT $1)"), [has_row])]),
            JoinKind::Mark(mark) => outputs.push((mark, has_row)),
            JoinKind::Left => {}
        }
        for &column in &self[inner].columns {
            match kind {
                JoinKind::Inner => outputs.push((column, Expr::from(column).inline(&picked.definitions))),
                JoinKind::Left => outputs.push((column, self.null_without_row(&picked, column, outer))),
                JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => {}
            }
        }
        Some(self.project(node, outputs))
    }

    /// The value of one of the input's columns, or NULL where the input has no row.
    fn null_without_row(&self, picked: &Picked, column: Col, outer: NodeId) -> Expr {
        let value = Expr::from(column).inline(&picked.definitions);
        let is_right_column = value.as_column().is_some() && !value.reads_any(&self[outer].columns);
        let is_padded_by_join = is_right_column && picked.conditions == [picked.join.is_found()];
        if is_padded_by_join && self.is_value_of(&value, picked.join.node) {
            return value;
        }
        let null = Expr::null(self.type_of(column));
        Expr::new(sql!("CASE WHEN $1 THEN $2 ELSE $3 END"), [all_hold(&picked.conditions), value, null])
    }

    /// Goes down through at most `steps` maps and filters, to the operator that picks the row.
    fn picked(&mut self, outer: NodeId, id: NodeId, steps: usize) -> Option<Picked> {
        match self[id].op.clone() {
            _ if self.is_shared(id) => None,
            Op::Map { input, computed } if steps > 0 => {
                let mut picked = self.picked(outer, input, steps - 1)?;
                // The map's own definitions come first, because they replace those of the same columns below.
                let own = computed.iter().map(|(column, value)| (*column, value.inline(&picked.definitions)));
                picked.definitions = own.chain(picked.definitions.iter().cloned()).collect();
                Some(picked)
            }
            Op::Filter { input, conditions } if steps > 0 => {
                let mut picked = self.picked(outer, input, steps - 1)?;
                picked.conditions.extend(conditions.iter().map(|condition| condition.inline(&picked.definitions)));
                Some(picked)
            }
            Op::TopK(top) => self.first_row(outer, &top),
            Op::Group { .. } => self.extreme(outer, id),
            _ => None,
        }
    }

    /// For `ORDER BY ... LIMIT 1`.
    fn first_row(&mut self, outer: NodeId, top: &TopK) -> Option<Picked> {
        if top.count != 1 || top.ranking != Ranking::RowNumber || !top.over.partition.is_empty() {
            return None;
        }
        let outer_columns = self[outer].columns.clone();
        let mut rows = top.input;
        let mut definitions = Vec::new();
        // The select list is computed before `LIMIT`. What it computes from the outer row has to wait for the join.
        if let Op::Map { input, mut computed } = self[rows].op.clone()
            && computed.iter().all(|(column, _)| !self[input].columns.contains(column))
            && !self.is_shared(rows)
        {
            definitions.extend(computed.extract_if(.., |(_, value)| value.reads_any(&outer_columns)));
            rows = self.map(input, computed);
        }
        if top.over.order.iter().any(|key| !self[rows].columns.contains(&key.column)) {
            return None;
        }
        let hoisted = self.hoist(rows, &outer_columns)?;
        let join = self.join_nearest(outer, hoisted.node, &hoisted.conditions, &top.over.order)?;
        let conditions = [&[join.is_found()], &join.conditions[..]].concat();
        Some(Picked { join, definitions, conditions })
    }

    /// For a group with only a `max` or a `min`. It has a row even where nothing is found.
    fn extreme(&mut self, outer: NodeId, id: NodeId) -> Option<Picked> {
        let Op::Group { input, keys, aggregates } = self[id].op.clone() else { return None };
        let ([], [aggregate]) = (&keys[..], &aggregates[..]) else { return None };
        let simple = aggregate.simple.clone()?;
        let AggregateFunction::Extreme { beats, .. } = simple.function else { return None };
        let (argument, of) = simple.argument?;
        let outer_columns = self[outer].columns.clone();
        let mut hoisted = self.hoist(input, &outer_columns)?;
        let column = self.compute(&mut hoisted.node, argument, &of);
        let order = [SortKey { column, operator: beats, nulls_first: false }];
        let join = self.join_nearest(outer, hoisted.node, &hoisted.conditions, &order)?;

        let mut value = Expr::from(column);
        // The maximum of a `varchar` is a `text`.
        if self.type_of(column).family == Family::Text || self.type_of(column).class == Class::Domain {
            value = Expr::new(self.type_of(aggregate.column).cast(&sql!("$1")), [value]);
        }
        if !join.conditions.is_empty() {
            value = Expr::new(sql!("CASE WHEN $1 THEN $2 END"), [all_hold(&join.conditions), value]);
        }
        Some(Picked { join, definitions: vec![(aggregate.column, value)], conditions: Vec::new() })
    }
}

/// Whether all the conditions are true. Each is tested only where those before it hold, and the result is never NULL.
fn all_hold(conditions: &[Expr]) -> Expr {
    let mut rest = Expr::boolean(true);
    for condition in conditions.iter().rev() {
        rest = Expr::new(sql!("CASE WHEN $1 THEN $2 ELSE false END"), [condition.clone(), rest]);
    }
    rest
}
