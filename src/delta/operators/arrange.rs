//! An arrangement writes its input's change to its table, and passes that change on.

use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::Edit;
use crate::error::Result;
use crate::plan::NodeId;

pub fn refresh(context: &mut RuleContext, id: NodeId, input: NodeId) -> Result<NodeChange> {
    let Some(change) = context.compute_change(input)? else { return Ok(NodeChange::None) };
    context.write(id, Edit::Apply { change: &change, old: None })
}
