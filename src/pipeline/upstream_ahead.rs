//! Lets a deploy fill its table without holding the tables upstream.
//!
//! An ordinary pipeline refreshes those in the caller's transaction, so they would stand still for the whole fill. So a
//! worker refreshes them first, and commits. The fill is then like a later step of a wave: it reads them as they are.
//!
//! Example: `create_dynamic_table` makes `mart`, which reads `staged`. If `staged` has changes pending, the worker
//! applies them. The caller takes its snapshot and fills `mart` for an hour, while the scheduler keeps `staged` and its
//! other readers within their lags.

use super::in_step::{are_at_moment, needs_first_step, source_tables};
use super::locks::lock_all;
use super::run::{Finished, Goal, Pipeline};
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::dependencies::{self, UpstreamScope};
use crate::catalog::refreshes::Starter;
use crate::catalog::{named_locks, restore, settings, version};
use crate::error::{Error, Result};
use crate::pg::backend::settings::with_settings;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::worker::{self, WorkerSpec, errand};
use crate::refresh::{Idle, ReadyTable};
use crate::timing::waves::{Inputs, Refreshed, Step};
use serde::{Deserialize, Serialize};

const WORKER: WorkerSpec =
    WorkerSpec { name: "freshet upstream", entry: "freshet_upstream", role: None, restarts: false };

/// The scheduler may start a refresh between the caller's wait and the worker's start. The worker waits for that one.
const WAIT_FOR_REFRESHES: &str = "lock_timeout=1s";

/// After so many tries the deploy holds the tables upstream, which cannot miss the moment.
const MOST_TRIES: u32 = 3;

#[derive(Serialize, Deserialize)]
struct Request {
    starter: Starter,
    step: Step<Relation>,
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Refreshed(Refreshed),
    GaveWay,
    /// The caller's own pipeline will raise the error, if there is one.
    Declined,
}

impl Pipeline {
    /// Gives `None`, and has changed nothing in this transaction, if the target needs an ordinary pipeline.
    pub(super) fn run_with_upstream_ahead(&mut self, target: Relation, goal: Goal) -> Result<Option<Finished>> {
        // An older snapshot would not see the worker's commit.
        if transaction::uses_transaction_snapshot() || dependencies::upstream(target, UpstreamScope::Pulled)?.is_empty()
        {
            return Ok(None);
        }
        match self.repeat(target, |pipeline| pipeline.attempt_with_upstream_ahead(target, goal)) {
            Err(Error::OutOfStep(_)) => Ok(None),
            finished => finished.map(Some),
        }
    }

    fn attempt_with_upstream_ahead(&mut self, target: Relation, goal: Goal) -> Result<Finished> {
        let out_of_step = || Error::OutOfStep(target.to_string());
        let activity = named_locks::activity(target).share_briefly();
        restore::refuse_during()?;
        let ready = self.lock_and_prepare(target)?;
        let upstream = dependencies::upstream(target, UpstreamScope::Pulled)?;
        if upstream.contains(&target) || needs_first_step(&ready) {
            return Err(out_of_step());
        }
        let may_use_worker = may_leave_to_worker(&ready, &definitions::among(&upstream)?)?;
        let sources = source_tables(&ready);
        let is_history = ready.definition.kind == TableKind::History;
        self.tables.push(ready);
        drop(activity);

        let idle_try = self.under_snapshot(target, |pipeline, now| {
            if are_idle(&upstream)? { pipeline.refresh_tables(goal, now) } else { Err(out_of_step()) }
        });
        if !is_out_of_step(&idle_try) || !may_use_worker {
            return idle_try;
        }
        for _ in 0..MOST_TRIES {
            let refreshed = match refresh_in_worker(target, &upstream, self.starter)? {
                Answer::Refreshed(refreshed) => refreshed,
                Answer::GaveWay => continue,
                Answer::Declined => break,
            };
            let inputs = inputs_among(&sources, &upstream, refreshed);
            let this_try = self.under_snapshot(target, |pipeline, now| {
                if !are_at_moment(target, &sources, &inputs)? {
                    return Err(out_of_step());
                }
                // A history dates the states that it finds by the time of its refresh.
                pipeline.refresh_tables(goal, if is_history { now } else { Timestamp::at(inputs.moment.at) })
            });
            if !is_out_of_step(&this_try) {
                return this_try;
            }
        }
        Err(out_of_step())
    }
}

fn is_out_of_step(result: &Result<Finished>) -> bool {
    matches!(result, Err(Error::OutOfStep(_)))
}

/// Whether the active snapshot has nothing pending for any of the tables. They are then all at its moment.
fn are_idle(tables: &[Relation]) -> Result<bool> {
    for &table in tables {
        // The dry run releases the locks on the table's sources.
        let idle = transaction::try_or_none(|| transaction::dry_run(|| Idle::find(table)))?;
        if idle.flatten().is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether a worker would give the tables upstream the rows that the caller would, and may commit them.
fn may_leave_to_worker(target: &ReadyTable, upstream: &[Definition]) -> Result<bool> {
    if !settings::enabled() {
        return Ok(false);
    }
    for definition in upstream {
        // The clock is the start of a transaction, and two tables whose rows meet must have the same.
        let shares_clock = definition.compiled_info.reads_clock && target.definition.compiled_info.reads_clock;
        if definition.suspended || !definition.compiled_info.is_captured || shares_clock {
            return Ok(false);
        }
        // A worker would miss what this transaction has written.
        let mut relations = dependencies::sources_of(definition.table)?;
        relations.push(definition.table);
        if relations.into_iter().any(Relation::is_locked_by_me_for_changes) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn inputs_among(sources: &[Relation], upstream: &[Relation], refreshed: Refreshed) -> Inputs<Relation> {
    Inputs {
        tables: sources.iter().copied().filter(|source| upstream.contains(source)).collect(),
        moment: refreshed.moment,
        refreshed_by: refreshed.xid.into_iter().collect(),
        is_exact: false,
        have_changed: refreshed.has_changed_rows,
    }
}

/// The caller does the long wait for other refreshes, so that its timeouts apply and PostgreSQL sees its deadlocks.
fn refresh_in_worker(target: Relation, upstream: &[Relation], starter: Starter) -> Result<Answer> {
    transaction::dry_run(|| {
        lock_all(upstream);
        Ok(())
    })?;
    let step = Step {
        wave: 0,
        tables: upstream.to_vec(),
        inputs: None,
        deadline: Timestamp::now().moment(),
        shortest_lag: None,
        is_held_back: dependencies::upstream(target, UpstreamScope::All)?.len() > upstream.len(),
    };
    Ok(errand::run(WORKER, &Request { starter, step })?.unwrap_or(Answer::Declined))
}

/// The life of the worker.
pub fn run_upstream_worker(argument: worker::Argument) {
    let settings = [&worker::SETTINGS[..], &[worker::GIVE_WAY]].concat();
    errand::serve(argument, &settings, |request: Request| match worker::transaction(|| refresh_upstream(&request)) {
        Ok(refreshed) => Answer::Refreshed(refreshed),
        Err(cause) if cause.is_about_locks() => Answer::GaveWay,
        Err(_) => Answer::Declined,
    });
}

fn refresh_upstream(Request { starter, step }: &Request) -> Result<Refreshed> {
    version::check()?;
    let first = step.tables[0];
    worker::report(&format!("refresh {first} for a deploy"));
    with_settings(&[WAIT_FOR_REFRESHES], || lock_all(&step.tables));
    let mut pipeline = Pipeline::new(*starter);
    pipeline.add_step(step)?;
    // A table that was installed anew may have other columns than those for which the target is prepared.
    let is_unfit = |table: &ReadyTable| table.reinstalled.is_some() || table.definition.suspended;
    if pipeline.tables.iter().any(is_unfit) {
        return Err(Error::OutOfStep(first.to_string()));
    }
    pipeline.under_snapshot(first, |pipeline, now| pipeline.refresh_step(step, now))
}
