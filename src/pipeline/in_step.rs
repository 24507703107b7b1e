//! Whether a step of a wave sees all its table's sources at the wave's moment.
//!
//! The scheduler refreshes no input of such a step before the step has its snapshot. But a user may call `refresh` on an
//! input, and anyone may write to a plain source. So the step checks under its snapshot that neither has happened.
//!
//! For example, `shares` joins `orders` to `totals`, which reads `orders` too. The wave's first step has refreshed
//! `totals` under the snapshot S, in transaction 750. The frontier of `totals` must then be that of 750, and the log of
//! `orders` must hold nothing that S does not see.

use crate::capture::Log;
use crate::catalog::refreshes::Starter;
use crate::catalog::{self, definitions, readers};
use crate::error::Result;
use crate::frontier::{Frontier, Snapshot, Xid};
use crate::pg::relation::{Relation, RelationKind};
use crate::refresh::ReadyTable;
use crate::timing::waves::Inputs;

/// Whether the table must be refreshed in one transaction with those upstream. No log tells whether the tables that a
/// function reads are still at the moment. And the replay for immutable rows reads the logs upstream.
pub(super) fn needs_first_step(ready: &ReadyTable) -> bool {
    ready.compiled.analysis.may_read_unnamed_tables || ready.definition.immutable_where.is_some()
}

pub(super) fn source_tables(ready: &ReadyTable) -> Vec<Relation> {
    let mut sources = ready.compiled.sources();
    sources.retain(|source| source.kind() != RelationKind::View);
    // Nothing orders a shard's commits with the hub's, so only the partitions on the hub can be at a moment.
    if let Some(sharded) = &ready.compiled.analysis.sharded {
        sources.retain(|source| !sharded.sources.contains_key(source));
        sources.extend(sharded.sources.values().flatten());
    }
    sources
}

/// Looks under the active snapshot. `sources` are all the tables that `table` reads.
pub fn is_in_step(table: Relation, sources: &[Relation], inputs: &Inputs<Relation>) -> Result<bool> {
    let has_plain_source = sources.iter().any(|source| !inputs.tables.contains(source));
    if has_plain_source && needs_moment(sources, inputs) {
        // What the table has read since the moment may have been trimmed.
        if !last_refresh(table)?.is_some_and(|xid| inputs.moment.snapshot.sees(xid)) {
            return Ok(false);
        }
    }
    are_at_moment(table, sources, inputs)
}

/// Like [`is_in_step`], for a table whose logs are known to have all the changes since the moment.
pub(super) fn are_at_moment(table: Relation, sources: &[Relation], inputs: &Inputs<Relation>) -> Result<bool> {
    let plain: Vec<Relation> = sources.iter().copied().filter(|source| !inputs.tables.contains(source)).collect();
    // DDL may have given the table an input that the wave knows nothing of.
    if !plain.is_empty() && definitions::among(&plain)?.iter().any(|source| source.is_pulled(Starter::Scheduler)) {
        return Ok(false);
    }
    if !needs_moment(sources, inputs) {
        return Ok(true);
    }
    let moment = &inputs.moment.snapshot;
    for &input in &inputs.tables {
        if !last_refresh(input)?.is_some_and(|xid| moment.sees(xid) || inputs.refreshed_by.contains(&xid)) {
            return Ok(false);
        }
    }
    if plain.is_empty() { Ok(true) } else { are_unchanged(table, &plain, moment) }
}

/// Otherwise any later state of the only source will do.
fn needs_moment(sources: &[Relation], inputs: &Inputs<Relation>) -> bool {
    inputs.is_exact || sources.len() > 1
}

/// The transaction that last moved the table's frontier.
fn last_refresh(table: Relation) -> Result<Option<Xid>> {
    Ok(readers::visible_frontier(table)?.map(|frontier| frontier.reader.xid))
}

/// Whether the table's logs show that these sources have not changed since the moment.
fn are_unchanged(table: Relation, sources: &[Relation], moment: &Snapshot) -> Result<bool> {
    let since_moment = Frontier::at(catalog::era()?, moment.clone());
    let subscriptions = readers::visible_subscriptions_of(table)?;
    for &source in sources {
        let Some(subscription) = subscriptions.iter().find(|subscription| subscription.log.source == source) else {
            return Ok(false);
        };
        let log = Log::from(subscription.log);
        if subscription.outdated.is_some() || log.has_pending(&since_moment, &subscription.columns)? {
            return Ok(false);
        }
    }
    Ok(true)
}
