//! `GROUP BY` with any aggregates. With K the keys in ΔA, and S the stored output:
//!
//! ```text
//! Δγ(A) = γ(A ⋉ K) − S ⋉ K
//! ```
//!
//! The old output is read back and not computed again, because ties, floats and unordered aggregates could come out
//! another way.

use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::Edit;
use crate::delta::{keyed, plain};
use crate::error::Result;
use crate::physical::KeyedInput;
use crate::plan::{Aggregate, NodeId, Op};
use crate::sql::Sql;

pub fn refresh(
    context: &mut RuleContext,
    id: NodeId,
    input: &KeyedInput,
    aggregates: &[Aggregate],
) -> Result<NodeChange> {
    let Some(change) = net_change(context, id, input)? else { return Ok(NodeChange::None) };
    let Some(keys) = keyed::changed_keys(context, id, &input.keys, &change)? else { return Ok(NodeChange::None) };
    let rows = keyed::input_rows(context, input, &keys)?;
    let new = context.query(format!("new_{id}"), &plain::group(&input.keys, aggregates, &rows))?;
    let old = context.stored_rows(id, &keys)?;
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// The change of the input. A part of a split group has a map of its own that drops the columns of the other parts. An
/// update of only those columns cancels here, and so does not make this part read its group.
fn net_change(context: &mut RuleContext, id: NodeId, input: &KeyedInput) -> Result<Option<Sql>> {
    let Some(change) = context.change(input.node) else { return Ok(None) };
    let node = &context.plan[input.node];
    if !matches!(node.op, Op::Map { .. } | Op::Filter { .. }) {
        return Ok(Some(change));
    }
    let rows = context.query_consolidated(format!("change_{id}"), &node.columns, &change)?;
    Ok(rows.unless_empty().map(|rows| rows.as_query()))
}
