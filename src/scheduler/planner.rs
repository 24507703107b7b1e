//! The scheduler's loop. It keeps what it learns in memory, so an idle pipeline writes nothing.

use super::SETTINGS;
use super::pool::{Job, Pool};
use super::start::{SCHEDULER, is_needed};
use crate::base::due::{self, Moment, Table};
use crate::base::error::Result;
use crate::capture::Log;
use crate::catalog::history::Starter;
use crate::catalog::{self, definitions, dependencies, settings};
use crate::dynamic::{self, Verdict};
use crate::pg::error;
use crate::pg::invalidation::Stamp;
use crate::pg::lock::{Lock, Mode};
use crate::pg::relation::Relation;
use crate::pg::time::Timestamp;
use crate::pg::worker::{self, Database};
use std::collections::BTreeMap;
use std::time::Duration;

/// The longest that a new table, or a `DROP DATABASE`, goes unnoticed.
const TICK: Duration = Duration::from_millis(100);
const SWEEP_EVERY: Duration = Duration::from_secs(5);

fn moment(time: Timestamp) -> Moment {
    time.since(Timestamp(0))
}

pub fn run_scheduler(argument: worker::Argument) {
    worker::start(argument, &SETTINGS);
    if !Lock::Scheduler.try_hold() {
        return;
    }
    let mut planner = Planner::default();
    while !Lock::Database.is_contended(Mode::Write) {
        match planner.tick() {
            Ok(Some(wait)) => worker::nap(wait),
            Ok(None) => return,
            Err(cause) if cause.is_about_locks() => worker::nap(TICK),
            Err(cause) => {
                error::log(format!("freshet's scheduler will try again: {cause}"));
                worker::nap(TICK * 10);
            }
        }
    }
    // The database is being copied, unless it is closed even to readers. A successor waits for the copy.
    drop(planner);
    if !Lock::Database.is_contended(Mode::Read) {
        Lock::Scheduler.let_go();
        SCHEDULER.launch(Database::current(), 0);
    }
}

#[derive(Default)]
struct Planner {
    tables: BTreeMap<Relation, Table<Relation>>,
    /// When the tables were read, and from which catalog table.
    loaded: Option<(Stamp, Relation)>,
    is_needed: bool,
    pool: Pool,
    is_starved: bool,
    swept_at: Moment,
}

impl Planner {
    /// How long to sleep, or `None` to leave.
    fn tick(&mut self) -> Result<Option<Duration>> {
        for (job, verdict) in self.pool.collect() {
            self.learn(&job, verdict);
        }
        if worker::transaction(|| self.reload_or_resign())? {
            return Ok(None);
        }
        if !self.is_needed || !settings::enabled() {
            return Ok(Some(TICK));
        }
        let now = moment(Timestamp::now());
        if now.abs_diff(self.swept_at) >= SWEEP_EVERY {
            self.swept_at = now;
            sweep()?;
        }
        let due = due::due(&self.tables, &self.pool.jobs().flat_map(|job| job.pipeline.clone()).collect(), now);
        let mut wait = due.next.map_or(TICK, |next| next.saturating_sub(moment(Timestamp::now())).min(TICK));
        for table in due.now {
            if self.dispatch(table) {
                wait = Duration::ZERO;
            }
        }
        Ok(Some(wait))
    }

    /// Whether the scheduler has given up its lock, for lack of work.
    fn reload_or_resign(&mut self) -> Result<bool> {
        self.reload()?;
        if self.is_needed || !Lock::Announcement.try_take(Mode::Exclusive) {
            return Ok(false);
        }
        Lock::Announcement.take(Mode::Exclusive);
        self.reload()?;
        if !self.is_needed {
            Lock::Scheduler.let_go();
        }
        Ok(!self.is_needed)
    }

    fn reload(&mut self) -> Result<()> {
        if self.loaded.as_ref().is_some_and(|(stamp, catalog)| stamp.holds_for([*catalog])) {
            return Ok(());
        }
        let stamp = Stamp::now();
        if !catalog::is_installed() {
            (self.tables, self.loaded, self.is_needed) = Default::default();
            return Ok(());
        }
        let (all, edges) = (definitions::all()?, dependencies::edges()?);
        let is_pulled = |table: Relation| all.iter().any(|it| it.table == table && it.is_pulled(Starter::Scheduler));
        let mut known = std::mem::take(&mut self.tables);
        for definition in &all {
            let (table, progress) = (definition.table, &definition.progress);
            let earlier = known.remove(&table).unwrap_or_default();
            let retry_at = progress.trouble.retry_at.map(moment);
            let current_at = earlier.current_at.max(progress.data_timestamp.map(moment));
            self.tables.insert(
                table,
                Table {
                    lag: definition.target_lag.duration().filter(|_| !definition.suspended),
                    upstream: edges
                        .iter()
                        .filter(|&&(reader, source)| reader == table && is_pulled(source))
                        .map(|edge| edge.1)
                        .collect(),
                    current_at: current_at.filter(|_| retry_at.is_none() && progress.data_timestamp.is_some()),
                    retry_at,
                    ..earlier
                },
            );
        }
        (self.is_needed, self.loaded) = (is_needed()?, Some((stamp, definitions::relation()?)));
        Ok(())
    }

    /// Whether it was settled on the spot, which may have made something else due.
    fn dispatch(&mut self, table: Relation) -> bool {
        let job = Job {
            table,
            pipeline: due::pipeline(&self.tables, table).into_iter().collect(),
            started_at: Timestamp::now(),
        };
        let any_work = worker::transaction(|| {
            job.pipeline.iter().try_fold(false, |found, &it| Ok(found || dynamic::has_work(it)?))
        });
        if any_work == Ok(false) {
            self.mark_current(&job);
            return true;
        }
        if self.pool.is_full() {
            return false;
        }
        let is_starved = !self.pool.start(job.clone());
        match (self.is_starved, is_starved) {
            (false, true) => self.is_starved = Lock::Starved.try_hold(),
            (true, false) => {
                self.is_starved = false;
                Lock::Starved.let_go();
            }
            _ => {}
        }
        let runs_here = is_starved && self.pool.is_empty();
        if runs_here {
            self.learn(&job, dynamic::run_scheduled(table));
        }
        runs_here
    }

    fn mark_current(&mut self, job: &Job) {
        for member in &job.pipeline {
            self.tables
                .entry(*member)
                .and_modify(|it| (it.current_at, it.retry_at) = (Some(moment(job.started_at)), None));
        }
    }

    fn learn(&mut self, job: &Job, verdict: Verdict) {
        let now = Timestamp::now();
        let Some(table) = self.tables.get_mut(&job.table) else { return };
        match verdict {
            Verdict::Refreshed => {
                table.duration = now.since(job.started_at).max(table.duration * 3 / 4);
                self.mark_current(job);
            }
            Verdict::GaveWay => table.retry_at = Some(moment(now) + TICK),
            // A failure that counts is in the catalog too, with its own time. Being broken is not.
            Verdict::Failed => table.retry_at = table.retry_at.max(Some(moment(now) + due::backoff(table.lag, 1))),
        }
    }
}

/// Removes from the logs what two refreshes at once have both left, and what only laggards would read.
fn sweep() -> Result<()> {
    for log in worker::transaction(Log::all)? {
        let swept = worker::transaction(|| dynamic::release_laggards(log).and_then(|()| log.trim()));
        if let Err(cause) = swept.as_ref().map_err(Clone::clone)
            && !cause.is_about_locks()
            && worker::transaction(|| Ok(log.table().is_ok()))?
        {
            return swept;
        }
    }
    Ok(())
}
