//! PostgreSQL does not keep the time at which a logical subscription stopped or fell behind. So the scheduler notes it,
//! for the lag of the tables that read what the subscription brings. When a stall is over, it goes into the
//! tallies of the sources, from which the readers' `max_lag` and `time_within_lag` take it.

use crate::catalog::{dependencies, stalls, tallies};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::worker;
use crate::timing::tables::TimePoint;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct StallWatch {
    looked_at: TimePoint,
    /// The tables that were stalled at the last look that succeeded, and since when.
    stalled: BTreeMap<Relation, Timestamp>,
    stalled_until: TimePoint,
}

impl StallWatch {
    /// A failure is only logged, so that it holds up no refresh.
    pub fn run(&mut self, now: TimePoint) {
        if now.abs_diff(self.looked_at) < LOOK_EVERY {
            return;
        }
        self.looked_at = now;
        match worker::transaction(|| self.look()) {
            Ok(stalled) => {
                self.stalled = stalled;
                self.stalled_until = now;
            }
            Err(cause) if cause.is_about_locks() => {}
            Err(cause) => error::log(format!("freshet could not look at the subscriptions: {cause}")),
        }
    }

    /// Gives the tables that are stalled now.
    fn look(&self) -> Result<BTreeMap<Relation, Timestamp>> {
        stalls::note()?;
        let mut stalled = BTreeMap::new();
        if stalls::oldest_noted()?.is_some() {
            stalled.extend(stalls::all()?.into_iter().filter_map(|stall| Some((stall.table, stall.since?))));
        }
        let until = Timestamp::at(self.stalled_until);
        let mut ended = self.stalled.clone();
        // A subscription that keeps up is often seen in the middle of a change.
        ended.retain(|table, &mut since| stalled.get(table) != Some(&since) && until.since(since) >= LOOK_EVERY / 2);
        if !ended.is_empty() {
            count(ended, until)?;
        }
        Ok(stalled)
    }
}

fn count(ended: BTreeMap<Relation, Timestamp>, until: Timestamp) -> Result<()> {
    tallies::delete_those_of_former_sources()?;
    let sources: BTreeSet<Relation> = dependencies::all()?.into_iter().map(|(_, source)| source).collect();
    for (table, since) in ended.into_iter().filter(|(table, _)| table.exists()) {
        let parts: BTreeSet<Relation> = table.lineage().into_iter().chain(table.tree()).collect();
        for &source in parts.intersection(&sources) {
            tallies::count_stall(source, since, until)?;
        }
    }
    Ok(())
}
