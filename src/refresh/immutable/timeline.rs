//! When the pending changes were committed.

use crate::capture::{self, Log, TransactionId};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::refresh::install::ReadyTable;
use std::collections::BTreeMap;

pub struct Timeline {
    /// Rising, never empty, and between the last refresh and this one. Every change lies within them.
    pub moments: Vec<Timestamp>,
    /// When each pending transaction committed. `None` if the logs do not hold all that has changed.
    pub commits: Option<BTreeMap<TransactionId, Timestamp>>,
    /// Whether the query's result has changed only at the commits. That is not so if it reads the clock, or if a table
    /// upstream has passed on the changes of many moments at once.
    pub is_exact: bool,
}

impl Timeline {
    pub fn read(prepared: &ReadyTable) -> Result<Self> {
        let now = Timestamp::transaction_start();
        let last_refresh = prepared.definition.progress.clock.unwrap_or(now).min(now);
        let is_logged = prepared.compiled.analysis.captured.is_some() && prepared.reinstalled.is_none();
        if !is_logged || prepared.backlog()?.0.gap.is_some() {
            return Ok(Self { moments: vec![last_refresh, now], commits: None, is_exact: false });
        }
        let mut commits = BTreeMap::new();
        let mut moments = Vec::new();
        let mut is_exact = !prepared.compiled.built.reads_clock;
        for subscription in &prepared.subscriptions {
            let Some(frontier) = &subscription.frontier else { continue };
            for (transaction, commit) in Log::from(subscription.log).pending_transactions(frontier)? {
                // Only this transaction has not committed.
                let committed_at = commit.map_or(now, |commit| commit.at).clamp(last_refresh, now);
                let caused_at = commit.map_or_else(capture::source_commit_time, |commit| commit.caused_at);
                commits.insert(transaction, committed_at);
                moments.push(committed_at);
                if let Some(caused_at) = caused_at {
                    moments.push(caused_at.clamp(last_refresh, now));
                    is_exact = false;
                }
            }
        }
        if moments.is_empty() || prepared.compiled.built.reads_clock {
            moments.push(now);
        }
        moments.sort();
        moments.dedup();
        Ok(Self { moments, commits: Some(commits), is_exact })
    }

    pub fn first(&self) -> Timestamp {
        self.moments[0]
    }

    pub fn last(&self) -> Timestamp {
        self.moments[self.moments.len() - 1]
    }
}
