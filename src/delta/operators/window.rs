//! Window functions that need their whole partition. With S the stored rows of the partitions in ΔA, which hold their input columns too:
//!
//! ```text
//! Δω(A) = ω(S + ΔA) − S
//! ```
//!
//! So a refresh never reads the input.

use crate::delta::clauses::{as_input, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::{Edit, Rows};
use crate::delta::{keyed, plain};
use crate::error::Result;
use crate::plan::{Join, NodeId, Window};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, window: &Window) -> Result<NodeChange> {
    context.compute_change(window.input)?;
    let Some(change) = context.change(window.input) else { return Ok(NodeChange::None) };
    let Some(keys) = keyed::changed_keys(context, id, &window.over.partition, &change)? else {
        return Ok(NodeChange::None);
    };
    let old = context.stored_rows(id, &keys)?;
    let rows = input_after_change(context, id, window, &old, &change)?;
    let new = context.query(format!("new_{id}"), &plain::window(context.plan, window, &rows))?;
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// The input columns of some stored rows with the change applied, as an item of `FROM`.
pub fn input_after_change(
    context: &mut RuleContext,
    id: NodeId,
    window: &Window,
    old: &Rows,
    change: &Sql,
) -> Result<Sql> {
    let columns = &context.plan[window.input].columns;
    let stored = sql!("SELECT {list} FROM {old}", list = weighted(columns, sql!("1 AS w")), old);
    let rows = context.query_consolidated(format!("rows_{id}"), columns, &union_all([stored, change.clone()]))?;
    // A deleted row that cancels no stored row shows that the state is wrong, and raises an error.
    Ok(as_input(&sql!("SELECT * FROM {rows} WHERE CASE WHEN w < 0 THEN freshet.missing_row() ELSE true END", rows)))
}

/// Prepares a join, if it gives rows the aggregates of their partitions. A group's stored row changes with each of its
/// rows, because it counts them. The join would then read the whole partition, so what cancels is removed first.
pub fn cancel_unchanged_totals(context: &mut RuleContext, join: &Join) -> Result<()> {
    if let Some(side) = context.plan.side_with_totals(join)
        && let Some(change) = context.change(side)
    {
        let net_change = context.consolidated_change(side, &change)?;
        context.set_change(side, net_change);
    }
    Ok(())
}
