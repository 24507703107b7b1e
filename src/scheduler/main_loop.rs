//! The scheduler's loop.

use super::job::Job;
use super::pool::Pool;
use super::status_locks::StatusLocks;
use super::sweep::Sweeper;
use super::tables::Tables;
use super::tasks::Tasks;
use super::upkeep::Upkeep;
use super::{GIVE_WAY, SETTINGS, TICK, handover, start};
use crate::catalog::{self, named_locks, restore, settings};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::transaction::lock::{Lock, LockMode};
use crate::pg::worker::{self, Database};
use crate::pipeline::TableVerdict;
use crate::task::Assignment;
use std::time::Duration;

pub fn run_scheduler(argument: worker::Argument) {
    worker::on_failure(start::needs_restart);
    worker::start(argument, &[&SETTINGS[..], &[GIVE_WAY]].concat());
    // A backend that looks for the scheduler shares its lock for a moment.
    while !named_locks::SCHEDULER.try_hold() {
        if named_locks::SCHEDULER.is_contended(LockMode::Share) {
            return;
        }
        worker::wait_latch(Duration::from_millis(1));
    }
    let (mut planner, found) = (Planner::default(), handover::VersionCheck::at_start());
    while !Lock::Database(Database::current()).is_contended(LockMode::RowExclusive)
        && found.still_holds()
        && !planner.is_outdated
    {
        match if found.must_wait() { Ok(Some(TICK)) } else { planner.tick() } {
            Ok(Some(wait)) => worker::wait_latch(wait),
            Ok(None) => return,
            Err(cause) if cause.is_about_locks() => worker::wait_latch(TICK),
            Err(cause) => {
                error::log(format!("freshet's scheduler will try again: {cause}"));
                worker::wait_latch(TICK * 10);
            }
        }
    }
    drop(planner);
    start::hand_over();
}

/// When something was read, and from which relations.
#[derive(Default)]
struct Watch(Option<(CacheVersion, Vec<Relation>)>);

impl Watch {
    /// Calls `load` if one of the relations that it gave last has changed.
    fn renew(&mut self, load: impl FnOnce() -> Result<Vec<Relation>>) -> Result<()> {
        if !self.0.as_ref().is_some_and(|(stamp, relations)| stamp.holds_for(relations.iter().copied())) {
            self.0 = Some((CacheVersion::now(), load()?));
        }
        Ok(())
    }
}

#[derive(Default)]
struct Planner {
    tables: Tables,
    tasks: Tasks,
    tables_loaded: Watch,
    tasks_loaded: Watch,
    pool: Pool,
    signs: StatusLocks,
    /// A worker has loaded another library than this process.
    is_outdated: bool,
    sweeper: Sweeper,
    upkeep: Upkeep,
}

impl Planner {
    /// How long to sleep, or `None` to leave.
    fn tick(&mut self) -> Result<Option<Duration>> {
        self.collect();
        if worker::transaction(|| self.reload_or_resign())? {
            return Ok(None);
        }
        if restore::is_under_way() {
            // It fills the catalog without a word to the scheduler.
            (self.tables_loaded, self.tasks_loaded, self.upkeep) = Default::default();
        }
        if !self.is_needed() || !settings::enabled() || self.tables_loaded.0.is_none() {
            self.signs.show([]);
            return Ok(Some(TICK));
        }
        let now = Timestamp::now().moment();
        self.upkeep.run(now);
        // Tasks go first, since they cannot take the last worker and refreshes can.
        let next = [self.tasks.dispatch(&mut self.pool, now), self.tables.dispatch(&mut self.pool, now)];
        let starved = (self.tables.is_starved || self.tasks.is_starved).then_some(named_locks::STARVED);
        self.signs.show(self.tasks.waiting.iter().copied().map(named_locks::waiting).chain(starved));
        self.sweeper.dispatch(&mut self.pool, now)?;
        let wait = next.into_iter().flatten().map(|next| next.saturating_sub(Timestamp::now().moment()));
        Ok(Some(wait.fold(TICK, Duration::min)))
    }

    fn collect(&mut self) {
        for ended in self.pool.collect() {
            match ended.job {
                _ if ended.answer == Some(handover::MISMATCHED as usize) => self.is_outdated = true,
                Job::Refresh(table) => {
                    let verdict = ended.answer.map_or(TableVerdict::GaveWay, |answer| TableVerdict::ALL[answer]);
                    self.tables.learn(table, ended.started_at, verdict);
                }
                Job::Sweep => self.sweeper.learn(&ended),
                Job::Test(anchor) | Job::Run(Assignment { anchor, .. }) => self.tasks.learn(anchor, &ended),
            }
        }
    }

    /// Leaving would end the jobs, and a task that was suspended while it ran may finish.
    fn is_needed(&self) -> bool {
        self.tables.is_needed || self.tasks.is_needed || self.pool.jobs().next().is_some()
    }

    /// Whether the scheduler has given up its lock, for lack of work.
    fn reload_or_resign(&mut self) -> Result<bool> {
        self.reload()?;
        if self.is_needed() || !named_locks::ANNOUNCEMENT.try_take(LockMode::Exclusive) {
            return Ok(false);
        }
        named_locks::ANNOUNCEMENT.take(LockMode::Exclusive);
        self.reload()?;
        if !self.is_needed() {
            named_locks::SCHEDULER.let_go();
        }
        Ok(!self.is_needed())
    }

    fn reload(&mut self) -> Result<()> {
        if !catalog::is_installed() {
            (self.tables, self.tasks, self.tables_loaded, self.tasks_loaded) = Default::default();
            return Ok(());
        }
        self.tables_loaded.renew(|| self.tables.load())?;
        self.tasks_loaded.renew(|| self.tasks.load())
    }
}
