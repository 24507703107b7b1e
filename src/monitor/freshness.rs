//! Up to which moment a table is complete.
//!
//! The time of the last refresh understates that. A table that was refreshed at 09:00, and whose sources have not
//! changed since, is complete now. If the first commit that the table has not seen was at 09:40, the table is complete
//! up to 09:40. The logs tell this, so nothing here reads a source or waits for a source that is locked.

use crate::capture::Log;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::readers;
use crate::catalog::visibility::is_visible;
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query;
use crate::refresh::{compile, is_current_if_logs_are_empty};
use std::collections::BTreeSet;

/// The moment up to which all the relations are complete. `None` if a table among or below them has never been filled.
pub fn data_timestamp(relations: &[Relation]) -> Result<Option<Timestamp>> {
    let definitions = definitions::among(&tables_below(relations)?)?;
    let now = Timestamp::statement_start();
    snapshot::with(SnapshotKind::Latest, || {
        let mut oldest = Some(now);
        for definition in &definitions {
            // `None` is less than any time.
            oldest = oldest.min(complete_up_to(definition, now)?);
        }
        Ok(oldest)
    })
}

/// The relations, with each view replaced by what it reads, and all the tables upstream of them.
fn tables_below(relations: &[Relation]) -> Result<Vec<Relation>> {
    let mut tables = BTreeSet::new();
    for &relation in relations {
        if !is_visible(relation) && relation.exists() {
            return Err(Error::NotReadable(relation.described()));
        }
        let read = match relation.kind() {
            RelationKind::View => query::relations_under(relation)?,
            _ => vec![relation],
        };
        for table in read {
            tables.insert(table);
            tables.extend(dependencies::upstream(table, UpstreamScope::All)?);
        }
    }
    Ok(tables.into_iter().collect())
}

/// A table is complete up to the first commit that it has not seen, and at least up to its last refresh.
fn complete_up_to(definition: &Definition, now: Timestamp) -> Result<Option<Timestamp>> {
    let last_refresh = definition.progress.data_timestamp;
    if !is_current_if_logs_are_empty(definition) || is_redefined(definition)? {
        return Ok(last_refresh);
    }
    let mut unseen_commits = Vec::new();
    // The frontiers are those of the snapshot. With later ones, a change that a refresh is passing on would be in no log.
    for subscription in readers::visible_subscriptions_of(definition.table)? {
        let (Some(frontier), None) = (&subscription.frontier, &subscription.outdated) else { return Ok(last_refresh) };
        let log = Log::from(subscription.log);
        let Some(backlog) = log.read_if_exists(|| log.backlog(frontier, &subscription.columns))? else {
            return Ok(last_refresh);
        };
        unseen_commits.extend(backlog.since);
    }
    // A refresh that fails with nothing pending had some other work to do.
    if unseen_commits.is_empty() && definition.progress.failure_state.last_error.is_some() {
        return Ok(last_refresh);
    }
    let first_unseen = unseen_commits.into_iter().fold(now, Timestamp::min);
    Ok(last_refresh.max(Some(first_unseen)))
}

/// Whether the query means something else than at the last refresh, as after a view or a function was replaced.
/// While a source is locked, that cannot be told, and the answer is no.
fn is_redefined(definition: &Definition) -> Result<bool> {
    let compile_without_waiting = || identity::with_settings(&["lock_timeout=1ms"], || compile(definition));
    match transaction::dry_run(compile_without_waiting) {
        Ok(compiled) => Ok(compiled.info.fingerprint != definition.compiled_info.fingerprint),
        Err(error) if error.is_about_locks() => Ok(false),
        Err(error) if error.is_about_circumstances() => Err(error.without_context()),
        Err(_) => Ok(true),
    }
}
