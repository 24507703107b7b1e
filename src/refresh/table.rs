//! Refreshes one table under the active snapshot.
//!
//! [`ReadyTable::refresh_result`] pulls the shards, if there are any. `catch_up` has the other steps: read the backlog,
//! choose the mode, write, and record the progress.

use super::immutable::{self, LogUse, ScreenOptions};
use super::install::losing_partition;
use super::mode::reason_for_full;
use super::pull::{self, PullOutcome};
use super::ready::ReadyTable;
use super::write::{AfterWrite, Writer, Written};
use crate::capture::{self, Backlog};
use crate::catalog::definitions::{FailureState, Progress};
use crate::catalog::readers;
use crate::catalog::refreshes::{Action, RefreshOutcome, Starter};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::transaction::{self, snapshot};
use crate::profile::{self, Work};
use crate::rows::writer::RowCounts;
use std::collections::BTreeSet;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Request {
    pub starter: Starter,
    pub rebuild: bool,
}

impl ReadyTable {
    /// Brings the query's rows up to date. With a `recorder`, the outcome counts what that writes.
    pub fn refresh_result(
        &mut self,
        request: Request,
        data_timestamp: Timestamp,
        recorder: Option<AfterWrite>,
    ) -> Result<RefreshOutcome> {
        let compiled = self.compiled.clone();
        let Some(sharded) = compiled.sharded() else { return self.catch_up(request, data_timestamp, recorder) };
        // A shard's snapshot may be as old as this transaction.
        let data_timestamp = data_timestamp.min(Timestamp::transaction_start());
        match profile::during(Work::Pull, || pull::pull(self, sharded, request.rebuild))? {
            PullOutcome::Changes(changes) => {
                // A copy of the table holds the rows, so that an error frees them too.
                let mut pulled = Self { copy_changes: Some(Rc::new(changes)), ..self.clone() };
                let outcome = pulled.catch_up(request, data_timestamp, recorder)?;
                self.definition = pulled.definition;
                Ok(outcome)
            }
            PullOutcome::Useless { reason, cause } => {
                if request.starter == Starter::Creation {
                    let message = format!("{} is filled straight from its query", self.definition.table);
                    error::notice(message, format!("That is because {reason}."));
                }
                let run_query = || self.do_without_copies(reason.clone(), data_timestamp, recorder);
                transaction::in_subtransaction(run_query).map_err(|own| match cause {
                    Some(cause) if !own.is_about_circumstances() => cause,
                    // Citus has these codes for the queries that it cannot plan.
                    None if ["0A000", "XX000"].contains(&own.sqlstate()) => {
                        Error::QueryNotRunnable { reason, cause: own.to_string() }
                    }
                    _ => own,
                })
            }
        }
    }

    fn do_without_copies(
        &mut self,
        reason: String,
        data_timestamp: Timestamp,
        recorder: Option<AfterWrite>,
    ) -> Result<RefreshOutcome> {
        let data_timestamp = data_timestamp.max(self.definition.progress.data_timestamp.unwrap_or(data_timestamp));
        snapshot::see_own_writes();
        let written =
            Writer { ready: self, recorder, options: ScreenOptions::default() }.straight_from_query(reason)?;
        self.record_progress(None, written, data_timestamp, None)
    }

    fn catch_up(
        &mut self,
        request: Request,
        data_timestamp: Timestamp,
        recorder: Option<AfterWrite>,
    ) -> Result<RefreshOutcome> {
        // A table never goes back in time.
        let data_timestamp = data_timestamp.max(self.definition.progress.data_timestamp.unwrap_or(data_timestamp));

        let (backlog, changed_sources) = self.read_backlog()?;
        let full_reason =
            if request.rebuild { Some("a rebuild was asked for".into()) } else { reason_for_full(self, &backlog) };
        let is_quiet = full_reason.is_none() && backlog.is_empty();
        if is_quiet && !self.may_change_while_quiet()? {
            return self.record_no_data(request, data_timestamp);
        }
        // Taking a frontier assigns a transaction id, which an idle table must not cost.
        let frontier = if is_quiet { None } else { Some(capture::frontier_now()?) };

        self.watch_reads();
        let accepts_doubt = request.rebuild || request.starter == Starter::Creation;
        let writer =
            Writer { ready: self, recorder, options: ScreenOptions { accepts_doubt, log_use: LogUse::Replay } };
        let written = match (&self.compiled.program, full_reason) {
            (Some(program), None) => writer.incremental(program, &changed_sources)?,
            (_, reason) => writer.full(reason)?,
        };
        // State tables that the clock has not changed are right for the old clock as well as for the new.
        if is_quiet && !written.has_changed_anything {
            return self.record_no_data(request, data_timestamp);
        }

        if let Some(since) = backlog.since {
            capture::set_source_commit_time(since);
        }
        self.record_progress(frontier, written, data_timestamp, backlog.since)
    }

    /// As [`Self::backlog`], with this transaction's own writes.
    fn read_backlog(&self) -> Result<(Backlog, BTreeSet<u32>)> {
        capture::flush();
        snapshot::see_own_writes();
        let (mut backlog, changed_sources) = self.backlog()?;
        if let Some((log, reason)) = losing_partition(&self.subscriptions)? {
            // This refresh takes the partition's rows away. The next one must not do that a second time.
            readers::outdate(self.definition.table, log.id, &reason)?;
            backlog.gap = Some(reason);
        }
        Ok((backlog, changed_sources))
    }

    /// Whether the table can change though its logs hold nothing.
    fn may_change_while_quiet(&self) -> Result<bool> {
        if self.compiled.info.reads_clock {
            return Ok(true);
        }
        Ok(!self.pulled_along.is_empty() && immutable::has_pending_commits(self)?)
    }

    /// Writes nothing to the catalog unless there is news, so that an idle pipeline costs no WAL.
    fn record_no_data(&mut self, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
        let mut progress = self.definition.progress.clone();
        progress.failure_state = FailureState::default();
        // Only a pull can tell that a table with shards is current.
        if self.copy_changes.is_some() || (self.compiled.info.reads_clock && request.starter != Starter::Scheduler) {
            progress.data_timestamp = Some(data_timestamp);
        }
        // Nothing is pending for the rows that have frozen since the last write, so the owner may now correct them.
        if self.immutable_where().is_some_and(|condition| condition.reads_clock)
            && request.starter != Starter::Scheduler
        {
            progress.clock = progress.clock.max(Some(Timestamp::transaction_start()));
        }
        self.definition.set_progress(progress)?;
        Ok(RefreshOutcome {
            action: Action::NoData,
            reason: None,
            written: RowCounts::default(),
            data_timestamp,
            pending_since: None,
        })
    }

    /// State tables that follow the clock are right for this transaction's. Otherwise only the immutable rows depend on it.
    fn new_clock(&self) -> Timestamp {
        match self.immutable_where() {
            Some(condition) if !self.compiled.info.reads_clock => immutable::present(&self.definition, condition),
            _ => Timestamp::transaction_start(),
        }
    }

    fn record_progress(
        &mut self,
        frontier: Option<Frontier>,
        written: Written,
        data_timestamp: Timestamp,
        pending_since: Option<Timestamp>,
    ) -> Result<RefreshOutcome> {
        let (action, reason) =
            if self.is_filled() { (written.action, written.reason) } else { (Action::Initialize, None) };
        let frontier = match frontier {
            Some(frontier) => frontier,
            None => capture::frontier_now()?,
        };
        readers::set_frontier(self.definition.table, Some(&frontier))?;
        self.definition.set_progress(Progress {
            data_timestamp: Some(data_timestamp),
            clock: Some(self.new_clock()),
            stores_behind: written.stores_behind,
            failure_state: FailureState::default(),
        })?;
        Ok(RefreshOutcome { action, reason, written: written.counts, data_timestamp, pending_since })
    }
}
