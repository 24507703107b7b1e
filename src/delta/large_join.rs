//! Finds the rows of a large join that match some changed rows.
//!
//! The planner orders only a few tables at a time, in the order of the text, and its time grows exponentially with
//! more. So in a larger join, the search is taken down to the table that it is about, and from there back up one join
//! at a time.
//!
//! Take `((a ⋈ b) ⋈ ...) ⋈ h`, and changed rows that are joined to it by a column of `h`. The rows of `h` that match
//! them are computed first. Those rows are then what `(a ⋈ b) ⋈ ...` is searched by, in the same way, until the rest
//! is small enough for the planner.

use super::clauses::as_input;
use super::context::RuleContext;
use super::plain;
use crate::error::Result;
use crate::physical::{ClockUse, JoinSearch, Method, Search};
use crate::plan::{Col, Expr, JoinKind, NodeId, Plan};
use crate::sql::Sql;

/// Rows to search a node by.
struct Probe<'a> {
    query: &'a Sql,
    columns: &'a [Col],
    /// Equalities between these columns and those of the node.
    on: Vec<Expr>,
}

impl<'a> Probe<'a> {
    /// A search in one side of a join, by rows of the `other` side.
    fn from_side(plan: &'a Plan, search: &JoinSearch, other: NodeId, query: &'a Sql) -> Self {
        Self { query, columns: &plan[other].columns, on: search.equalities.clone() }
    }

    /// The part of this search that can be made in an input of the node. `computed` has the columns that the node
    /// computes from that input.
    fn moved_into(&self, plan: &Plan, input: NodeId, computed: &[(Col, Expr)]) -> Option<Self> {
        let columns = &plan[input].columns;
        // A column that both have would be ambiguous in the conditions.
        if columns.iter().any(|column| self.columns.contains(column)) {
            return None;
        }
        let available = [self.columns, columns].concat();
        let mut on: Vec<Expr> = self.on.iter().map(|equality| equality.inline(computed)).collect();
        on.retain(|equality| equality.reads_only(&available));
        if on.is_empty() { None } else { Some(Self { on, ..*self }) }
    }
}

/// A query for current rows of the left side, among them all that match the rows of the query `right`.
pub fn left_rows_for(context: &mut RuleContext, search: &JoinSearch, right: &Sql) -> Result<Sql> {
    let probe = Probe::from_side(context.plan, search, search.join.right, right);
    rows_for(context, &search.in_left.search, &probe)
}

/// A query for current rows of the right side, among them all that match the rows of the query `left`.
pub fn right_rows_for(context: &mut RuleContext, search: &JoinSearch, left: &Sql) -> Result<Sql> {
    let probe = Probe::from_side(context.plan, search, search.join.left, left);
    rows_for(context, &search.in_right.search, &probe)
}

/// A side that is not large is given whole, and the planner searches it.
fn rows_for(context: &mut RuleContext, in_side: &Search, probe: &Probe) -> Result<Sql> {
    let whole = context.searched(in_side)?;
    if context.is_large(in_side.node) { matching(context, in_side.node, probe) } else { Ok(whole) }
}

/// A query for some of the node's rows, among them all that match the probe.
fn matching(context: &mut RuleContext, id: NodeId, probe: &Probe) -> Result<Sql> {
    if context.is_large(id)
        && let Some(query) = matching_by_inputs(context, id, probe)?
    {
        return Ok(query);
    }
    let list = Sql::list(&context.plan[id].columns);
    Ok(plain::joined(list, &context.current(id), probe.query, JoinKind::Semi, &probe.on))
}

/// As [`matching`], if the search can be taken down into an input of the node.
fn matching_by_inputs(context: &mut RuleContext, id: NodeId, probe: &Probe) -> Result<Option<Sql>> {
    let node = &context.plan[id];
    match &context.program[id].method {
        Method::RowByRow { input } | Method::FollowClock(ClockUse { input, .. }) => {
            let Some(probe) = probe.moved_into(context.plan, *input, node.op.computed()) else { return Ok(None) };
            let rows = matching(context, *input, &probe)?;
            Ok(Some(plain::row_by_row(node, &as_input(&rows), None)))
        }
        Method::InnerJoin(search) | Method::OuterJoin(search) => matching_in_join(context, id, search, probe),
        _ => Ok(None),
    }
}

fn matching_in_join(context: &mut RuleContext, id: NodeId, search: &JoinSearch, probe: &Probe) -> Result<Option<Sql>> {
    let plan = context.plan;
    let join = &search.join;
    if let Some(probe) = probe.moved_into(plan, join.left, &[]) {
        let left = matching(context, join.left, &probe)?;
        return Ok(Some(plain::join(&plan[id].columns, join, &left, &context.current(join.right))));
    }

    // A search that starts on the right side finds no left row that lacks a match.
    let can_start_right = match join.kind {
        JoinKind::Inner => true,
        JoinKind::Left => probe.on.iter().any(|equality| equality.rejects_null_in(&plan[join.right].columns)),
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_) => false,
    };
    if !can_start_right {
        return Ok(None);
    }
    let Some(probe) = probe.moved_into(plan, join.right, &[]) else { return Ok(None) };
    let query = matching(context, join.right, &probe)?;
    let name = format!("matches_{}_of_{id}", context.next_number());
    let right = context.query(name, &query)?.as_query();
    let left = matching(context, join.left, &Probe::from_side(plan, search, join.right, &right))?;
    Ok(Some(plain::joined(Sql::list(&plan[id].columns), &left, &right, JoinKind::Inner, &join.on)))
}
