//! Keeps a table that has fallen far behind from holding a log without bound.

use crate::capture::Log;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::{named_locks, readers};
use crate::error::Result;
use crate::options::RefreshMode;
use crate::pg::relation::invalidation;
use crate::pg::transaction::lock::LockMode;

/// A table with fewer pending changes than this always keeps them.
const FEW_CHANGES: f64 = 100_000.0;

/// Discards the pending changes of each table that has over twice as many as its sources have rows. The next refresh of
/// such a table is full, which is cheaper than applying them.
pub fn release_laggards(log: Log) -> Result<()> {
    for subscription in readers::subscriptions_to(log.id)? {
        let table = subscription.reader;
        let Some(frontier) = &subscription.frontier else { continue };
        if !definitions::find(table)?.as_ref().is_some_and(can_do_without_changes) {
            continue;
        }
        let source_rows = readers::source_rows(&readers::subscriptions_of(table)?);
        let pending_changes = log.backlog(frontier, &subscription.columns)?.changes as f64;
        if pending_changes <= FEW_CHANGES.max(2.0 * source_rows) {
            continue;
        }
        // A table that is being refreshed, or just has been, is catching up by itself.
        let is_locked = named_locks::refresh(table).try_take(LockMode::Exclusive);
        if is_locked && readers::frontier(table)?.as_ref() == Some(frontier) {
            readers::set_frontier(table, None)?;
            invalidation::invalidate(definitions::relation()?);
        }
    }
    Ok(())
}

/// A history records every state, and immutable rows need the states at which they froze.
fn can_do_without_changes(definition: &Definition) -> bool {
    definition.requested_mode != RefreshMode::Incremental
        && definition.kind != TableKind::History
        && definition.immutable_where.is_none()
}
