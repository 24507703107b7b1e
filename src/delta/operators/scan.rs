//! The change of a scan is what its source's log holds beyond the dynamic table's frontier.

use crate::delta::context::{NodeChange, RuleContext, change_name};
use crate::error::Result;
use crate::plan::{Col, NodeId, Source};

pub fn refresh(context: &mut RuleContext, id: NodeId, source: &Source, names: &[(Col, String)]) -> Result<NodeChange> {
    let pending = context.runtime.pending(change_name(id), source, names)?;
    Ok(pending.into())
}
