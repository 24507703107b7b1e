//! Finds the rows of a large join that match some changed rows.
//!
//! The planner orders only a few tables at a time, in the order of the text, and its time grows
//! exponentially with more. So beyond that, the search is taken down to the table that it is about, and
//! from there back up one join at a time.

use super::join::joined;
use super::linear;
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::error::Result;
use crate::plan::{Col, Expr, JoinKind, NodeId, Op};
use crate::sql::{Sql, sql};

/// With the changed rows, this fits the planner's default `join_collapse_limit`.
const MOST_TABLES: usize = 6;

/// Rows to search by.
pub struct Probe<'a> {
    pub rows: &'a Sql,
    pub columns: &'a [Col],
    /// Equalities between their columns and those of the node that is searched.
    pub on: Vec<Expr>,
}

impl Engine<'_> {
    pub fn is_large(&self, id: NodeId) -> bool {
        self.program.plan.tables(id) > MOST_TABLES
    }

    /// A query for some of the node's rows, among them all that match the probe.
    pub fn matching(&mut self, id: NodeId, probe: &Probe) -> Result<Sql> {
        let (program, plan) = (self.program, &self.program.plan);
        let (node, list) = (&plan[id], Sql::list(&plan[id].columns));
        let into = |input: NodeId, on: Vec<Expr>| {
            let available = [probe.columns, &plan[input].columns].concat();
            let on: Vec<Expr> = on.into_iter().filter(|it| it.reads_only(&available)).collect();
            let is_apart = !plan[input].columns.iter().any(|it| probe.columns.contains(it));
            (is_apart && !on.is_empty()).then_some(Probe { on, ..*probe })
        };
        match &node.op {
            _ if !self.is_large(id) => {}
            op @ (Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. }) => {
                let computed = if let Op::Map { computed, .. } = op { &computed[..] } else { &[] };
                if let Some(probe) = into(*input, probe.on.iter().map(|it| it.inline(computed)).collect()) {
                    return Ok(linear::over(node, &subquery(&self.matching(*input, &probe)?, sql!("input")), None));
                }
            }
            Op::Join(join) => {
                if let Some(probe) = into(join.left, probe.on.clone()) {
                    return Ok(super::join::over(
                        plan,
                        id,
                        join,
                        &self.matching(join.left, &probe)?,
                        &program.current(join.right),
                    ));
                }
                let needs_match = join.kind == JoinKind::Inner
                    || probe.on.iter().any(|it| it.rejects_null_in(&plan[join.right].columns));
                if let Some(probe) = into(join.right, probe.on.clone())
                    .filter(|_| needs_match && matches!(join.kind, JoinKind::Inner | JoinKind::Left))
                {
                    let right = self.matching(join.right, &probe)?;
                    self.searches += 1;
                    let right =
                        sql!("TABLE {rows}", rows = self.query(format!("matches_{}_of_{id}", self.searches), &right)?);
                    let left = self.matching(
                        join.left,
                        &Probe { rows: &right, columns: &plan[join.right].columns, on: plan.equalities(join) },
                    )?;
                    return Ok(joined(list, &left, &right, JoinKind::Inner, &join.on));
                }
            }
            _ => {}
        }
        Ok(joined(list, &program.current(id), probe.rows, JoinKind::Semi, &probe.on))
    }

    /// The side of a join that changed rows of the other side are to be joined to.
    pub fn opposite(&mut self, side: NodeId, probe: &Probe) -> Result<Sql> {
        if self.is_large(side) { self.matching(side, probe) } else { Ok(self.program.current(side)) }
    }
}
