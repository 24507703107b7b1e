//! Whether a refresh would do anything.
//!
//! The scheduler asks this of every table several times within its lag, and an idle table must cost almost nothing. So
//! the finding that a table is idle is kept. To confirm it, a look at the commits since the last look is enough.

use super::compile::compile;
use super::install::rebuild_reason;
use crate::capture::Log;
use crate::catalog::definitions::{self, Definition, FailureState};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::refreshes::Starter;
use crate::catalog::{self, settings};
use crate::error::Result;
use crate::frontier::{Frontier, Snapshot};
use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::{self, snapshot};

/// A table that has no work of its own, whatever the tables upstream have. Nothing here writes.
pub struct Idle {
    cache_version: CacheVersion,
    /// The relations whose DDL could give the table work.
    relations: Vec<Relation>,
    subscriptions: Vec<Subscription>,
    /// Up to here, the logs hold nothing for the table.
    clear_to: Frontier,
}

impl Idle {
    /// Looks under the active snapshot. Gives `None` if the table has work.
    pub fn find(table: Relation) -> Result<Option<Self>> {
        let cache_version = CacheVersion::now();
        let definition = definitions::get(table)?;
        if !definition.compiled_info.is_captured
            || definition.compiled_info.reads_clock
            || definition.progress.data_timestamp.is_none()
            || definition.progress.failure_state != FailureState::default()
        {
            return Ok(None);
        }
        let clear_to = Frontier::at(catalog::era()?, snapshot::active());
        let subscriptions = readers::subscriptions_of(table)?;
        for subscription in &subscriptions {
            let Some(frontier) = &subscription.frontier else { return Ok(None) };
            // A refresh that has committed since the snapshot may have done work that the snapshot still had.
            if !clear_to.snapshot.sees(frontier.reader.xid) || has_pending(subscription, frontier)? {
                return Ok(None);
            }
        }
        table.lock(LockMode::AccessShare);
        let compiled = compile(&definition)?;
        if rebuild_reason(&definition, &compiled, &subscriptions)?.is_some() {
            return Ok(None);
        }
        let mut relations = compiled.source_trees();
        relations.extend(&compiled.analysis.underlying.row_types);
        relations.extend([table, definitions::relation()?]);
        Ok(Some(Self { cache_version, relations, subscriptions, clear_to }))
    }

    /// Whether the table is still idle under the active snapshot, which is `now`. If not, [`Self::find`] decides.
    ///
    /// No change can be missed. A change leaves a log only once the table has read it, or has given up its place in
    /// the log, and giving that up invalidates the catalog.
    pub fn confirm(&mut self, now: &Snapshot) -> Result<bool> {
        // Under an equal snapshot, nothing has committed.
        if *now != self.clear_to.snapshot {
            if transaction::in_subtransaction(|| self.has_news())? {
                return Ok(false);
            }
            self.clear_to = Frontier::at(self.clear_to.reader.era, now.clone());
        }
        Ok(self.cache_version.holds_for(self.relations.iter().copied()))
    }

    fn has_news(&self) -> Result<bool> {
        for subscription in &self.subscriptions {
            if has_pending(subscription, &self.clear_to)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_pending(subscription: &Subscription, frontier: &Frontier) -> Result<bool> {
    Log::from(subscription.log).has_pending(frontier, &subscription.columns)
}

/// Whether the table's logs alone tell if it is up to date.
pub fn is_current_if_logs_are_empty(definition: &Definition) -> bool {
    let failure_state = &definition.progress.failure_state;
    if definition.progress.data_timestamp.is_none() || !definition.compiled_info.is_captured || failure_state.broken {
        return false;
    }
    if !definition.compiled_info.reads_clock {
        return true;
    }
    // The scheduler checks a table's clock filters within its lag, and writes nothing if no row moves.
    definition.is_pulled(Starter::Scheduler) && settings::enabled() && failure_state.last_error.is_none()
}
