//! The lag that a table has reached when a refresh ends, for that refresh's record.
//!
//! A table was last refreshed at 08:00, a source changed at 09:40, and the next refresh ends at 09:41. The table was
//! complete up to 09:40, so it has reached a lag of one minute. `freshet.dynamic_tables` shows the same just before the
//! refresh commits. The cost here does not depend on any backlog.

use crate::capture::Log;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::refreshes::{RefreshOutcome, Starter};
use crate::catalog::stalls;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::refresh::{ReadyTable, is_current_if_logs_are_empty};

/// What a table's definition says of its freshness. A refresh overwrites that.
#[derive(Clone, Copy)]
pub struct Standing {
    last_refresh: Option<Timestamp>,
    follows_logs: bool,
    has_failed: bool,
}

impl Standing {
    pub fn of(definition: &Definition) -> Self {
        Self {
            last_refresh: definition.progress.data_timestamp,
            follows_logs: is_current_if_logs_are_empty(definition),
            has_failed: definition.progress.failure_state.last_error.is_some(),
        }
    }

    /// Up to when a table that had this standing was complete, before the refresh that has the outcome.
    pub fn before_refresh(
        self,
        ready: &ReadyTable,
        starter: Starter,
        started_at: Timestamp,
        outcome: &RefreshOutcome,
    ) -> Result<Option<Timestamp>> {
        let own = match ready.reinstalled {
            None => self.with_first_unseen(outcome.pending_since, started_at),
            // Until an edit commits, the table is as fresh as it is for its former query.
            Some(_) if starter == Starter::Creation => self.by_logs(&ready.former_subscriptions, started_at)?,
            Some(_) => self.last_refresh,
        };
        let table = ready.definition.table;
        // The tables upstream are complete at least up to the refresh's data timestamp.
        let is_held_back = own > Some(outcome.data_timestamp);
        let by_logs = if is_held_back { own.min(upstream_complete_up_to(table, started_at)?) } else { own };
        with_stalls(table, by_logs)
    }

    fn by_logs(self, subscriptions: &[Subscription], now: Timestamp) -> Result<Option<Timestamp>> {
        let mut unseen_commits = Vec::new();
        for subscription in subscriptions {
            let (Some(frontier), None) = (&subscription.frontier, &subscription.outdated) else {
                return Ok(self.last_refresh);
            };
            let log = Log::from(subscription.log);
            unseen_commits.extend(log.read_if_exists(|| log.oldest_pending(frontier, &subscription.columns))?);
        }
        Ok(self.with_first_unseen(unseen_commits.into_iter().flatten().min(), now))
    }

    fn with_first_unseen(self, first_unseen: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        // A refresh that has failed with nothing pending had some other work to do.
        if !self.follows_logs || (self.has_failed && first_unseen.is_none()) {
            return self.last_refresh;
        }
        self.last_refresh.max(Some(first_unseen.unwrap_or(now)))
    }
}

/// Up to when the table is complete, if those upstream are. `None`, which is less than any time, before its first fill.
pub fn own_complete_up_to(definition: &Definition, now: Timestamp) -> Result<Option<Timestamp>> {
    Standing::of(definition).by_logs(&readers::subscriptions_of(definition.table)?, now)
}

/// Up to when the table and all those upstream are complete.
pub fn complete_up_to(definition: &Definition, now: Timestamp) -> Result<Option<Timestamp>> {
    let by_logs = own_complete_up_to(definition, now)?.min(upstream_complete_up_to(definition.table, now)?);
    with_stalls(definition.table, by_logs)
}

/// The earlier of `by_logs` and the moment since which a logical subscription has kept changes from a source.
fn with_stalls(table: Relation, by_logs: Option<Timestamp>) -> Result<Option<Timestamp>> {
    // Asking the subscriptions would cost more than a small refresh.
    if stalls::oldest_noted()?.is_none_or(|since| Some(since) >= by_logs) {
        return Ok(by_logs);
    }
    let mut sources = dependencies::sources_of(table)?;
    for upstream in dependencies::upstream(table, UpstreamScope::All)? {
        sources.extend(dependencies::sources_of(upstream)?);
    }
    let mut oldest = by_logs;
    for stall in stalls::all()? {
        let mut parts = stall.table.lineage().into_iter().chain(stall.table.tree());
        if stall.since.is_some() && parts.any(|part| sources.contains(&part)) {
            oldest = oldest.min(stall.since);
        }
    }
    Ok(oldest)
}

fn upstream_complete_up_to(table: Relation, now: Timestamp) -> Result<Option<Timestamp>> {
    let mut oldest = Some(now);
    for upstream in definitions::among(&dependencies::upstream(table, UpstreamScope::All)?)? {
        oldest = oldest.min(own_complete_up_to(&upstream, now)?);
    }
    Ok(oldest)
}
