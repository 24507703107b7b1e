//! Whether a refresh would do anything. The finding that it would not is kept, and is cheap to confirm.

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
use crate::pg::transaction::snapshot;

/// A table that has no work of its own, whatever those upstream have. Nothing here writes.
pub struct Idle {
    stamp: CacheVersion,
    /// All whose DDL could give it work.
    relations: Vec<Relation>,
    subscriptions: Vec<Subscription>,
    /// Up to here, its logs hold nothing for it.
    clear_to: Frontier,
}

impl Idle {
    /// As of the active snapshot. `None` if the table has work.
    pub fn find(table: Relation) -> Result<Option<Self>> {
        let (stamp, definition) = (CacheVersion::now(), definitions::get(table)?);
        let progress = &definition.progress;
        if !definition.built.is_captured
            || definition.built.reads_clock
            || progress.data_timestamp.is_none()
            || progress.failure_state != FailureState::default()
        {
            return Ok(None);
        }
        let subscriptions = readers::subscriptions_of(table)?;
        for it in &subscriptions {
            if it.frontier.as_ref().map_or(Ok(true), |frontier| has_pending(it, frontier))? {
                return Ok(None);
            }
        }
        table.lock(LockMode::AccessShare);
        let compiled = compile(&definition)?;
        if rebuild_reason(&definition, &compiled, &subscriptions)?.is_some() {
            return Ok(None);
        }
        let parts = compiled.analysis.relations.iter().flat_map(|it| it.tree());
        let row_types = compiled.analysis.underlying.row_types.iter().copied();
        let relations = parts.chain(row_types).chain([table, definitions::relation()?]).collect();
        let clear_to = Frontier::at(catalog::era()?, snapshot::active());
        Ok(Some(Self { stamp, relations, subscriptions, clear_to }))
    }

    /// Whether that still holds under the active snapshot, which is `now`. If not, [`Self::find`] decides.
    ///
    /// A change leaves a log only once the table has read it, or has given up its place, which is announced.
    pub fn confirm(&mut self, now: &Snapshot) -> Result<bool> {
        // Under an equal snapshot, nothing has committed.
        if *now != self.clear_to.snapshot {
            for it in &self.subscriptions {
                if has_pending(it, &self.clear_to)? {
                    return Ok(false);
                }
            }
            self.clear_to = Frontier::at(self.clear_to.reader.era, now.clone());
        }
        Ok(self.stamp.holds_for(self.relations.iter().copied()))
    }
}

fn has_pending(subscription: &Subscription, frontier: &Frontier) -> Result<bool> {
    Log::from(subscription.log).has_pending(frontier, &subscription.columns)
}

/// Whether the table's logs alone tell if it is up to date.
pub fn is_current_if_logs_are_empty(definition: &Definition) -> bool {
    let failure_state = &definition.progress.failure_state;
    if definition.progress.data_timestamp.is_none() || !definition.built.is_captured || failure_state.broken {
        return false;
    }
    if !definition.built.reads_clock {
        return true;
    }
    // The scheduler checks a table's clock filters within its lag, and writes nothing if no row moves.
    definition.is_pulled(Starter::Scheduler) && settings::enabled() && failure_state.last_error.is_none()
}
