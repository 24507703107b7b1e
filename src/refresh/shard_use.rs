//! Whether a table may leave parts of its query to shards.

use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::links;
use crate::error::Result;
use crate::options::RefreshMode;
use crate::query::{NEEDS_ORDER, ShardUse};

pub fn shard_use(definition: &Definition) -> Result<ShardUse> {
    Ok(if definition.kind == TableKind::History {
        ShardUse::Refused(format!("a history {NEEDS_ORDER}"))
    } else if definition.immutable_where.is_some() {
        ShardUse::Refused(format!("following immutable_where {NEEDS_ORDER}"))
    } else if definition.requested_mode == RefreshMode::Full {
        ShardUse::Refused(definition.options.full_reason().unwrap_or_else(|| "refresh_mode is full".into()))
    } else {
        ShardUse::Allowed { id: definition.id, links: links::of(definition.table)? }
    })
}
