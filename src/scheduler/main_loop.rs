//! The life of a scheduler: it takes its lock, works in rounds, and then leaves or hands over.

use super::constants::{GIVE_WAY, SETTINGS, TICK};
use super::database_settings::DatabaseSettings;
use super::handover::VersionCheck;
use super::job::{Job, JobOutcome};
use super::lookout::Lookout;
use super::pipes::Pipes;
use super::pool::{EndedJob, Pool};
use super::raw::mailbox::Reply;
use super::stall_watch::StallWatch;
use super::start;
use super::status_locks::StatusLocks;
use super::sweep::SweepOutcome;
use super::sweeper::Sweeper;
use super::tables::Tables;
use super::tasks::Tasks;
use super::upkeep::Upkeep;
use crate::catalog::{self, named_locks, restore, settings};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::pg::worker::{self, Database};
use crate::pipe;
use crate::pipeline::{self, SilentShard, TableVerdict};
use crate::task::{self, TaskVerdict};
use crate::timing::tables::TimePoint;
use std::collections::BTreeSet;
use std::time::Duration;

/// For so long after a look at the catalog, a refresh that ends is no reason for another look.
const SHORT_ROUNDS: Duration = Duration::from_millis(20);

pub fn run_scheduler(argument: worker::Argument) {
    worker::on_failure(start::needs_restart);
    worker::start(argument, &[&SETTINGS[..], &[GIVE_WAY]].concat());
    let mut scheduler = Scheduler::default();
    // Whoever finds the scheduler's lock taken must find out as well whether it is disabled.
    scheduler.show_rest();
    if !become_the_scheduler() {
        return;
    }
    let version = VersionCheck::at_start();
    while !scheduler.needs_successor() {
        let round = if scheduler.can_take_short_round() {
            scheduler.short_round()
        } else if is_database_wanted() || version.has_changed() {
            break;
        } else if version.must_wait() {
            Ok(AfterRound::Sleep(TICK))
        } else {
            scheduler.round()
        };
        match round {
            Ok(AfterRound::Sleep(duration)) => worker::wait_latch(duration),
            Ok(AfterRound::Leave) => return,
            Err(cause) if cause.is_about_locks() => worker::wait_latch(TICK),
            Err(cause) => {
                error::log(format!("freshet's scheduler will try again: {cause}"));
                worker::wait_latch(TICK * 10);
            }
        }
    }
    // The workers end before the next scheduler starts.
    drop(scheduler);
    start::hand_over();
}

/// Takes the scheduler's lock. Gives false if another scheduler has it.
fn become_the_scheduler() -> bool {
    while !named_locks::SCHEDULER.try_hold() {
        if named_locks::SCHEDULER.is_contended(LockMode::Share) {
            return false;
        }
        // A backend that looks for the scheduler shares its lock for a moment.
        worker::wait_latch(Duration::from_millis(1));
    }
    true
}

/// Whether a command waits to copy, rename or drop the database, which needs all other sessions to end.
fn is_database_wanted() -> bool {
    Lock::Database(Database::current()).is_contended(LockMode::RowExclusive)
}

/// When a part of the catalog was last loaded, and from which relations.
#[derive(Default)]
struct LastLoad(Option<(CacheVersion, Vec<Relation>)>);

impl LastLoad {
    fn has_happened(&self) -> bool {
        self.0.is_some()
    }

    /// Calls `load` if one of the relations that it gave the last time has changed.
    fn renew(&mut self, load: impl FnOnce() -> Result<Vec<Relation>>) -> Result<()> {
        if let Some((version, relations)) = &self.0
            && version.holds_for(relations.iter().copied())
        {
            return Ok(());
        }
        // The version comes first, so that a change during the load leads to another load.
        let version = CacheVersion::now();
        self.0 = Some((version, load()?));
        Ok(())
    }
}

enum AfterRound {
    Sleep(Duration),
    /// There is nothing to schedule, and the scheduler has released its lock.
    Leave,
}

#[derive(Default)]
struct Scheduler {
    tables: Tables,
    tasks: Tasks,
    pipes: Pipes,
    tables_loaded: LastLoad,
    tasks_loaded: LastLoad,
    pipes_loaded: LastLoad,
    pool: Pool,
    status_locks: StatusLocks,
    /// Whether a worker has loaded another library than this process.
    is_outdated: bool,
    sweeper: Sweeper,
    lookout: Lookout,
    upkeep: Upkeep,
    database_settings: DatabaseSettings,
    stall_watch: StallWatch,
    /// Until when short rounds may follow the last full one.
    short_rounds_until: TimePoint,
}

impl Scheduler {
    /// A setting that was reset waits for the running jobs, since leaving would end them.
    fn needs_successor(&self) -> bool {
        self.is_outdated || (self.database_settings.needs_new_process && self.pool.jobs().next().is_none())
    }

    fn can_take_short_round(&self) -> bool {
        let time_left = self.short_rounds_until.saturating_sub(Timestamp::now().moment());
        // There is more time left only if the clock was set back.
        !time_left.is_zero() && time_left <= SHORT_ROUNDS
    }

    /// Hands the next steps to the workers that have done theirs. Any other news calls for a full round.
    fn short_round(&mut self) -> Result<AfterRound> {
        let ended_jobs = self.pool.collect();
        let is_routine = !ended_jobs.is_empty() && ended_jobs.iter().all(is_successful_refresh);
        for ended in ended_jobs {
            self.learn(ended);
        }
        if !is_routine {
            self.short_rounds_until = TimePoint::ZERO;
            return Ok(AfterRound::Sleep(Duration::ZERO));
        }
        self.dispatch().map(AfterRound::Sleep)
    }

    fn round(&mut self) -> Result<AfterRound> {
        for ended in self.pool.collect() {
            self.learn(ended);
        }
        if worker::transaction(|| self.reload_or_resign())? {
            return Ok(AfterRound::Leave);
        }
        self.database_settings.follow(Timestamp::now().moment())?;
        if restore::is_under_way() {
            // A restore fills the catalog without invalidating it, so everything is loaded again afterwards.
            self.forget_loads();
            self.upkeep = Upkeep::default();
        }
        if !self.is_needed() || !settings::enabled() || !self.tables_loaded.has_happened() {
            self.show_rest();
            return Ok(AfterRound::Sleep(TICK));
        }
        self.short_rounds_until = Timestamp::now().moment() + SHORT_ROUNDS;
        self.dispatch().map(AfterRound::Sleep)
    }

    /// Starts what is due, and tells how long to sleep.
    fn dispatch(&mut self) -> Result<Duration> {
        let now = Timestamp::now().moment();
        self.upkeep.run(now);
        self.stall_watch.run(now);
        // Tasks and pipes go first, since they cannot take the last worker and refreshes can.
        let next_task = self.tasks.dispatch(&mut self.pool, now);
        let next_pipe = self.pipes.dispatch(&mut self.pool, now);
        let next_table = self.tables.dispatch(&mut self.pool, now)?;
        self.show_status();
        self.sweeper.dispatch(&mut self.pool, now)?;
        self.lookout.dispatch(&mut self.pool, now)?;
        match [next_task, next_pipe, next_table].into_iter().flatten().min() {
            Some(next) => Ok(next.saturating_sub(Timestamp::now().moment()).min(TICK)),
            None => Ok(TICK),
        }
    }

    fn show_status(&mut self) {
        let mut locks: BTreeSet<Lock> = self.tasks.waiting.iter().copied().map(named_locks::waiting).collect();
        if self.tables.is_starved || self.tasks.is_starved || self.pipes.is_starved {
            locks.insert(named_locks::STARVED);
        }
        if self.pool.is_taken_by_long_jobs() {
            locks.insert(named_locks::WORKERS_BUSY);
        }
        locks.extend(self.tables.blockers.status_locks());
        self.status_locks.hold_only(locks);
    }

    /// The status of a scheduler that starts nothing.
    fn show_rest(&mut self) {
        let disabled = (!settings::enabled()).then_some(named_locks::DISABLED);
        self.status_locks.hold_only(disabled.into_iter().collect());
    }

    fn learn(&mut self, EndedJob { job, started_at, reply }: EndedJob) {
        let silent_shard = if let Job::Refresh(step) = &job { self.lookout.take_cause(step) } else { None };
        let outcome = match reply {
            Some(Reply::Done(outcome)) => outcome,
            Some(Reply::OtherVersion) => {
                self.is_outdated = true;
                return;
            }
            None => outcome_of_lost_worker(&job, started_at, silent_shard),
        };
        match (job, outcome) {
            (Job::Refresh(step), JobOutcome::Table(verdict)) => self.tables.learn(&step, started_at, verdict),
            (Job::TestCondition(anchor), JobOutcome::Task(verdict)) => self.tasks.learn(anchor, verdict),
            (Job::RunTask(assignment), JobOutcome::Task(verdict)) => self.tasks.learn(assignment.anchor, verdict),
            (Job::LoadFiles(delivery), JobOutcome::Pipe(verdict)) => self.pipes.learn(delivery, started_at, verdict),
            (Job::Sweep, JobOutcome::Sweep(outcome)) => self.sweeper.learn(started_at, outcome),
            (Job::AskShards(_), JobOutcome::Shards(Some(shard))) => self.lookout.learn(&self.pool, started_at, shard),
            (Job::AskShards(_), JobOutcome::Shards(None)) => {}
            _ => unreachable!("each kind of job has its own kind of outcome"),
        }
    }

    /// Running jobs count too: leaving would end them, and a task that was suspended while it ran may finish.
    fn is_needed(&self) -> bool {
        self.tables.is_needed || self.tasks.is_needed || self.pipes.is_needed || self.pool.jobs().next().is_some()
    }

    /// Tells whether the scheduler has released its lock, for lack of work.
    ///
    /// A transaction that adds work shares the lock `ANNOUNCEMENT` before it looks for a scheduler. So with that lock
    /// taken, such a transaction has either ended and shows in the second load, or will find no scheduler and start
    /// one.
    fn reload_or_resign(&mut self) -> Result<bool> {
        self.reload()?;
        if self.is_needed() || !named_locks::ANNOUNCEMENT.try_take(LockMode::Exclusive) {
            return Ok(false);
        }
        named_locks::ANNOUNCEMENT.take(LockMode::Exclusive);
        self.reload()?;
        if self.is_needed() {
            return Ok(false);
        }
        named_locks::SCHEDULER.let_go();
        Ok(true)
    }

    fn reload(&mut self) -> Result<()> {
        if !catalog::is_installed() {
            self.tables = Tables::default();
            self.tasks = Tasks::default();
            self.pipes = Pipes::default();
            self.forget_loads();
            return Ok(());
        }
        self.tables_loaded.renew(|| self.tables.load())?;
        self.pipes_loaded.renew(|| self.pipes.load())?;
        self.tasks_loaded.renew(|| self.tasks.load())
    }

    fn forget_loads(&mut self) {
        self.tables_loaded = LastLoad::default();
        self.tasks_loaded = LastLoad::default();
        self.pipes_loaded = LastLoad::default();
    }
}

fn is_successful_refresh(ended: &EndedJob) -> bool {
    matches!(ended.reply, Some(Reply::Done(JobOutcome::Table(TableVerdict::Refreshed(_)))))
}

/// For a job whose worker was terminated, or could not connect.
fn outcome_of_lost_worker(job: &Job, started_at: Timestamp, silent_shard: Option<SilentShard>) -> JobOutcome {
    match job {
        Job::Refresh(step) => JobOutcome::Table(match silent_shard {
            Some(shard) => pipeline::record_silence(step, started_at, &shard),
            None => TableVerdict::WorkerLost,
        }),
        // The owner's worker tests the condition again, and a failure there is recorded.
        Job::TestCondition(_) => JobOutcome::Task(TaskVerdict::WorthStarting),
        Job::RunTask(assignment) => JobOutcome::Task(task::record_loss(*assignment, started_at)),
        Job::LoadFiles(delivery) => JobOutcome::Pipe(pipe::record_loss(delivery)),
        Job::Sweep => JobOutcome::Sweep(SweepOutcome::GaveWay),
        Job::AskShards(_) => JobOutcome::Shards(None),
    }
}
