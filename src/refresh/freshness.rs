//! Up to when a table is complete. This reads no source, and does not wait for one that is locked.

use super::compile::compile;
use crate::capture::Log;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::Starter;
use crate::catalog::{readers, settings};
use crate::error::{Error, Result};
use crate::pg::backend::identity::{self, Role};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::query;
use std::collections::BTreeSet;

/// Whether the current role may know of the relation's state.
pub fn is_visible(relation: Relation) -> bool {
    relation.owner().is_ok_and(|owner| owner.is_held() || Role::monitor().is_held() || relation.is_readable(&[]))
}

/// The oldest moment up to which one of the relations is complete. `None` if one has never been filled.
pub fn data_timestamp(relations: &[Relation]) -> Result<Option<Timestamp>> {
    let mut tables = BTreeSet::new();
    for &relation in relations {
        if !is_visible(relation) && relation.exists() {
            return Err(Error::NotReadable(relation.described()));
        }
        let read =
            if relation.kind() == RelationKind::View { query::relations_under(relation)? } else { vec![relation] };
        for table in read {
            tables.extend(dependencies::upstream(table, UpstreamScope::All)?.into_iter().chain([table]));
        }
    }
    let now = Timestamp::statement_start();
    let definitions = definitions::among(&tables.into_iter().collect::<Vec<_>>())?;
    let moments = snapshot::with(SnapshotKind::Latest, || {
        definitions.iter().map(|it| complete_up_to(it, now)).collect::<Result<Vec<_>>>()
    })?;
    Ok(moments.into_iter().chain([Some(now)]).min().flatten())
}

/// A table is complete up to the first commit that it has not seen, and at least up to its last refresh.
fn complete_up_to(definition: &Definition, now: Timestamp) -> Result<Option<Timestamp>> {
    let refreshed = definition.progress.data_timestamp;
    if !logs_tell_all(definition) || is_redefined(definition)? {
        return Ok(refreshed);
    }
    let mut first_unseen = None;
    for subscription in readers::subscriptions_of(definition.table)? {
        let (Some(frontier), None) = (&subscription.frontier, &subscription.outdated) else { return Ok(refreshed) };
        let log = Log::from(subscription.log);
        let Some(backlog) = log.read_if_exists(|| log.backlog(frontier, &subscription.columns))? else {
            return Ok(refreshed);
        };
        first_unseen = first_unseen.into_iter().chain(backlog.since).min();
    }
    // A refresh that fails with nothing pending had some other work to do.
    if first_unseen.is_none() && definition.progress.failure_state.last_error.is_some() {
        return Ok(refreshed);
    }
    Ok(refreshed.max(Some(first_unseen.map_or(now, |first| first.min(now)))))
}

/// Whether the table is current if its logs hold nothing for it.
fn logs_tell_all(definition: &Definition) -> bool {
    let (built, progress) = (&definition.built, &definition.progress);
    // The scheduler checks a table's clock filters within its lag, and writes nothing if no row moves.
    let is_watched = definition.is_pulled(Starter::Scheduler) && settings::enabled();
    progress.data_timestamp.is_some()
        && built.is_captured
        && !progress.failure_state.broken
        && (!built.reads_clock || is_watched && progress.failure_state.last_error.is_none())
}

/// Whether its query means something else than at its last refresh, as after a view or a function was replaced.
/// While a source is locked, that cannot be told.
fn is_redefined(definition: &Definition) -> Result<bool> {
    let without_waiting = || identity::with_settings(&["lock_timeout=1ms"], || compile(definition));
    match transaction::dry_run(without_waiting) {
        Ok(compiled) => Ok(compiled.built.fingerprint != definition.built.fingerprint),
        Err(error) if error.is_about_locks() => Ok(false),
        Err(error) if error.is_about_circumstances() => Err(error.without_context()),
        Err(_) => Ok(true),
    }
}

/// How old the data is that a refresh of the table at `now` gets. That is `now`, unless it reads, directly or not, a
/// table that is behind and that the refresh does not pull along. The cost does not depend on any backlog.
pub fn reached_by_refresh(table: Relation, starter: Starter, now: Timestamp) -> Result<Timestamp> {
    let mut standing = BTreeSet::new();
    for upstream in definitions::among(&dependencies::upstream(table, UpstreamScope::All)?)? {
        if !upstream.is_pulled(starter) && standing.insert(upstream.table) {
            standing.extend(dependencies::upstream(upstream.table, UpstreamScope::All)?);
        }
    }
    let mut reached = now;
    for definition in definitions::among(&Vec::from_iter(standing))? {
        if !logs_tell_all(&definition) || has_pending(definition.table)? {
            reached = reached.min(definition.progress.data_timestamp.unwrap_or(now));
        }
    }
    Ok(reached)
}

fn has_pending(table: Relation) -> Result<bool> {
    for subscription in readers::subscriptions_of(table)? {
        let (Some(frontier), None) = (&subscription.frontier, &subscription.outdated) else { return Ok(true) };
        let log = Log::from(subscription.log);
        if log.read_if_exists(|| log.has_pending(frontier, &subscription.columns))? != Some(false) {
            return Ok(true);
        }
    }
    Ok(false)
}
