//! Window functions near a change. With N the stored rows of the segments, and M those of their margins:
//!
//! ```text
//! Δω(A) = ω(N + ΔA) − N,  outside M
//! ```
//!
//! That holds once the change leaves M alone. So a segment grows at one end while a row of its margin there reads a
//! changed row, or while a running value there differs from the stored one. A running value begins from the stored value
//! in the other margin.
//!
//! Take a running maximum over the values 5, 9, 2, 4, 12, 3, in which the 2 becomes 10. The segment 9, 10, 4 goes on from
//! the 9 that its first row has stored. Its last row gets 10 in place of 9, so the segment grows. With 12 and 3 in it,
//! the last row keeps its 12. The rule writes the two rows that now have 10, and reads no further.

use super::{points, search, values};
use crate::delta::clauses::{key_hash, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::operators::window;
use crate::delta::plain;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::physical::OrderedWindow;
use crate::plan::{NodeId, Side};
use crate::sql::{Sql, sql};

/// Each round reads this many times as far as the one before, so all rounds together cost about as much as the last.
const GROWTH: i64 = 4;

/// The searches for one changed row take about as long as computing this many stored rows again.
const COST_OF_SEARCHES: i64 = 8;

/// A change of fewer rows is never compared with the size of the state table.
const FEWEST_ROWS_OF_A_LARGE_CHANGE: u64 = 100;

pub fn refresh(context: &mut RuleContext, id: NodeId, ordered: &OrderedWindow) -> Result<NodeChange> {
    let Some(change) = context.change(ordered.window.input) else { return Ok(NodeChange::None) };
    let changed = context.query(format!("changed_{id}"), &points::numbered_change(ordered, &change))?;
    if changed.count == 0 {
        return Ok(NodeChange::None);
    }
    if is_large(context, id, &changed)? {
        return recompute_partitions(context, id, ordered, &changed);
    }
    let starts = context.query(format!("starts_{id}"), &points::changed_points(ordered, &changed))?;
    let mut segments = Segments::around(context, id, ordered, &starts)?;
    loop {
        if ordered.reads_neighbours() && segments.grow(context, "cramped", &points::cramped(&segments.points))? {
            continue;
        }
        let stored = search::rows_at(context, id, ordered, &segments.points)?;
        let old = context.query(format!("old_{id}"), &stored)?;
        let computed = values::computed(context.plan, ordered, &old, &changed, &segments.points);
        if ordered.carried.is_empty() {
            return write(context, id, &old, &computed);
        }
        let computed = context.query(format!("computed_{id}"), &computed)?;
        if !segments.grow(context, "unsettled", &values::unsettled(ordered, &old, &computed))? {
            return write(context, id, &old, &computed.as_query());
        }
    }
}

/// Whether reading the whole state table costs less than the searches would.
fn is_large(context: &mut RuleContext, id: NodeId, changed: &Rows) -> Result<bool> {
    if changed.count < FEWEST_ROWS_OF_A_LARGE_CHANGE {
        return Ok(false);
    }
    let stored_rows = context.runtime.estimated_rows(context.program.state(id))?;
    Ok(stored_rows <= COST_OF_SEARCHES as f64 * changed.count as f64)
}

fn recompute_partitions(
    context: &mut RuleContext,
    id: NodeId,
    ordered: &OrderedWindow,
    changed: &Rows,
) -> Result<NodeChange> {
    let plan = context.plan;
    let state = context.program.state(id);
    let stored = sql!(
        "SELECT {list}, ctid AS place FROM {state}\nWHERE {hash} IN (SELECT {hash} FROM {changed})",
        list = Sql::list(&state.columns),
        state = state.relation(sql!("stored")),
        hash = key_hash(ordered.search.equal.iter().map(|column| column.to_sql())),
        changed
    );
    let old = context.query(format!("stored_{id}"), &stored)?;
    let list = weighted(&plan[ordered.window.input].columns, sql!("w"));
    let change = sql!("SELECT {list} FROM {changed}", list, changed);
    let rows = window::input_after_change(context, id, &ordered.window, &old, &change)?;
    let new = context.query(format!("new_{id}"), &plain::ordered_window(plan, &ordered.window, &rows))?;
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// Replaces the rows outside the margins. The old rows of the margins have no tid, so the write leaves them out.
fn write(context: &mut RuleContext, id: NodeId, old: &Rows, computed: &Sql) -> Result<NodeChange> {
    let inner = sql!(
        "SELECT {list} FROM (\n{computed}\n) AS computed\nWHERE NOT (in_margin_before OR in_margin_after)",
        list = Sql::list(&context.program.state(id).columns),
        computed
    );
    let new = context.query(format!("new_{id}"), &inner)?;
    context.write(id, Edit::Replace { old, new: &new })
}

/// The segments that have been found so far.
struct Segments<'a> {
    id: NodeId,
    ordered: &'a OrderedWindow,
    points: Rows,
    /// How many times as far as the first round the last one has read.
    factor: i64,
}

impl<'a> Segments<'a> {
    fn around(context: &mut RuleContext, id: NodeId, ordered: &'a OrderedWindow, starts: &Rows) -> Result<Self> {
        let found = search::points_beside(context, ordered, starts, |side| ordered.first_step(side))?;
        let points = context.query(format!("points_{id}"), &points::in_segments(ordered, None, starts, &found))?;
        Ok(Self { id, ordered, points, factor: 1 })
    }

    /// Reads on from the ends that a query finds too near, and tells whether there were any. The query has the columns
    /// `segment`, `wants_before` and `wants_after`.
    fn grow(&mut self, context: &mut RuleContext, reason: &str, query: &Sql) -> Result<bool> {
        let Self { id, ordered, .. } = *self;
        let Some(short) = context.query(format!("{reason}_{id}"), query)?.unless_empty() else { return Ok(false) };
        if !context.runtime.repeats(&format!("points_{id}"))? {
            return Ok(false);
        }
        let ends = context.query(format!("ends_{id}"), &points::ends(ordered, &self.points, &short))?;
        self.factor = self.factor.saturating_mul(GROWTH);
        let step = |side: Side| ordered.first_step(side).saturating_mul(self.factor);
        let found = search::points_beside(context, ordered, &ends, step)?;
        let merged = points::in_segments(ordered, Some(&self.points), &ends, &found);
        self.points = context.query(format!("points_{id}"), &merged)?;
        Ok(true)
    }
}
