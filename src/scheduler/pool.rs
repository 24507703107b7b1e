//! The scheduler's workers.
//!
//! A worker that refreshes tables and tests conditions stays while it has work, so that its plans stay cached. A task
//! runs in a new worker of its own, which is connected as the task's owner.

use super::job::{Job, JobOutcome};
use super::raw::mailbox::{Mailbox, Reply};
use crate::catalog::settings;
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::worker::WorkerSpec;
use crate::timing::tables::LONG_REFRESH;
use crate::timing::waves::Step;
use std::time::Duration;

const WORKER: WorkerSpec = WorkerSpec { name: "freshet worker", entry: "freshet_worker", role: None, restarts: false };

/// An idle worker leaves after this long, because parallel queries and other databases need its slot too.
const LONGEST_IDLE: Duration = Duration::from_secs(10);
/// A worker keeps to a timeout by itself, unless the task catches every cancellation. This much later it is terminated.
const GRACE: Duration = Duration::from_secs(3);

type JobMailbox = Mailbox<Job, JobOutcome>;

/// Dropping it ends the process.
struct Worker {
    mailbox: JobMailbox,
    /// `None` while the worker is idle.
    job: Option<Job>,
    /// When the worker began its job, or became idle.
    since: Timestamp,
    timeout: Option<Duration>,
}

impl Worker {
    fn step(&self) -> Option<&Step<Relation>> {
        match &self.job {
            Some(Job::Refresh(step)) => Some(step),
            _ => None,
        }
    }

    fn has_worked_long(&self) -> bool {
        Timestamp::now().since(self.since) > LONG_REFRESH
    }

    fn terminate_if_overdue(&self, now: Timestamp) {
        if let Some(timeout) = self.timeout
            && now.since(self.since) > timeout + GRACE
        {
            self.mailbox.terminate();
        }
    }
}

pub struct EndedJob {
    pub job: Job,
    pub started_at: Timestamp,
    /// `None` if the worker was terminated, or could not connect.
    pub reply: Option<Reply<JobOutcome>>,
}

#[derive(Default)]
pub struct Pool {
    /// In the order in which they got their last jobs.
    workers: Vec<Worker>,
}

impl Pool {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.workers.iter().filter_map(|worker| worker.job.as_ref())
    }

    /// The running steps that have taken their snapshots.
    pub fn steps_with_snapshots(&self) -> impl Iterator<Item = &Step<Relation>> {
        self.workers.iter().filter(|worker| worker.mailbox.has_snapshot()).filter_map(Worker::step)
    }

    pub fn steps_older_than(&self, age: Duration) -> impl Iterator<Item = &Step<Relation>> {
        let now = Timestamp::now();
        self.workers.iter().filter(move |worker| now.since(worker.since) > age).filter_map(Worker::step)
    }

    /// Terminates the worker that has been refreshing the table since before that time. Tells whether there is one.
    pub fn terminate_refresh(&self, table: Relation, before: Timestamp) -> bool {
        let has_table = |worker: &&Worker| worker.step().is_some_and(|step| step.tables.contains(&table));
        let worker = self.workers.iter().filter(has_table).find(|worker| worker.since < before);
        worker.inspect(|worker| worker.mailbox.terminate()).is_some()
    }

    pub fn has_idle_worker(&self) -> bool {
        self.workers.iter().any(|worker| worker.job.is_none())
    }

    /// A load counts as a task.
    fn task_jobs(&self) -> usize {
        self.jobs().filter(|job| job.task().is_some() || job.pipe().is_some()).count()
    }

    /// A sweep counts as a refresh.
    pub fn is_refreshing(&self) -> bool {
        self.jobs().count() > self.task_jobs()
    }

    pub fn has_room_for_refresh(&self) -> bool {
        !self.is_refreshing() || self.jobs().count() < settings::max_workers()
    }

    /// Long refreshes and tasks together leave one worker to the quick refreshes, if there are more than two. One long
    /// refresh may always run.
    pub fn most_long_refreshes(&self) -> usize {
        let spared = usize::from(settings::max_workers() > 2);
        let running_tasks = self.jobs().filter(|job| job.runs_as_owner()).count();
        settings::max_workers().saturating_sub(spared + running_tasks).max(1)
    }

    /// `is_long` tells which steps are expected to be long.
    pub fn has_room_for_long_refresh(&self, is_long: impl Fn(&Step<Relation>) -> bool) -> bool {
        let has_long_step =
            |worker: &&Worker| worker.step().is_some_and(|step| worker.has_worked_long() || is_long(step));
        self.workers.iter().filter(has_long_step).count() < self.most_long_refreshes()
    }

    /// Whether a long refresh would find no worker. With more than two, it may not take the last one.
    pub fn is_taken_by_long_jobs(&self) -> bool {
        let spared = usize::from(settings::max_workers() > 2);
        let long_jobs = self.workers.iter().filter(|worker| worker.job.is_some() && worker.has_worked_long());
        long_jobs.count() + spared >= settings::max_workers()
    }

    /// Frees the worker that is meant for quick refreshes, if steps that have turned out long have taken it. Of those
    /// that `may_end`, the latest is ended, since that loses the least work.
    pub fn free_last_worker(&self, may_end: impl Fn(&Step<Relation>) -> bool) {
        let refreshing = || self.workers.iter().filter(|worker| worker.step().is_some());
        let is_any_about_to_end = self.workers.iter().any(|worker| worker.job.is_some() && !worker.has_worked_long());
        if refreshing().count() <= self.most_long_refreshes() || is_any_about_to_end {
            return;
        }
        if let Some(latest) = refreshing().rfind(|worker| worker.step().is_some_and(&may_end)) {
            latest.mailbox.terminate();
        }
    }

    /// Tasks leave one worker to the refreshes.
    pub fn has_room_for_task(&self) -> bool {
        self.jobs().count() < most_workers() && self.task_jobs() + 1 < most_workers()
    }

    /// Tells whether a worker took the job. If none did, the server has no free slot.
    pub fn start(&mut self, job: Job, timeout: Option<Duration>) -> bool {
        let idle = self.take_idle().filter(|mailbox| mailbox.send(&job));
        let Some(mailbox) = idle.or_else(|| Mailbox::open(WORKER, &job)) else { return false };
        self.assign(mailbox, job, timeout);
        true
    }

    /// Like [`Self::start`], but in a new worker that connects as `role`.
    pub fn start_as(&mut self, role: Role, job: Job, timeout: Option<Duration>) -> bool {
        let name = if job.pipe().is_some() { "freshet load" } else { "freshet task" };
        let mailbox = Mailbox::open(WorkerSpec { name, role: Some(role), ..WORKER }, &job);
        if mailbox.is_none() || self.workers.len() >= most_workers() {
            // An idle worker makes room, for this try or for the next.
            drop(self.take_idle());
        }
        let Some(mailbox) = mailbox else { return false };
        self.assign(mailbox, job, timeout);
        true
    }

    /// Takes the idle worker that was used last, so that a spare one stays idle and leaves.
    fn take_idle(&mut self) -> Option<JobMailbox> {
        let index = self.workers.iter().rposition(|worker| worker.job.is_none())?;
        Some(self.workers.remove(index).mailbox)
    }

    /// The job is in the mailbox already.
    fn assign(&mut self, mailbox: JobMailbox, job: Job, timeout: Option<Duration>) {
        self.workers.push(Worker { mailbox, job: Some(job), since: Timestamp::now(), timeout });
    }

    /// Gives the jobs that have ended since the last call, and drops the workers that are of no more use.
    pub fn collect(&mut self) -> Vec<EndedJob> {
        let now = Timestamp::now();
        let mut ended = Vec::new();
        for mut worker in std::mem::take(&mut self.workers) {
            // This comes before the look at the reply, so that the reply of a worker that then ends is not missed.
            let is_gone = worker.mailbox.has_ended();
            let Some(job) = worker.job.take() else {
                if !is_gone && now.since(worker.since) < LONGEST_IDLE {
                    self.workers.push(worker);
                }
                continue;
            };
            let reply = worker.mailbox.reply();
            if reply.is_none() && !is_gone {
                worker.terminate_if_overdue(now);
                worker.job = Some(job);
                self.workers.push(worker);
                continue;
            }
            let stays = !is_gone && !job.runs_as_owner();
            ended.push(EndedJob { job, started_at: worker.since, reply });
            if stays {
                worker.since = now;
                self.workers.push(worker);
            }
        }
        ended
    }
}

/// With `freshet.max_workers` at 1, tasks get a second worker.
fn most_workers() -> usize {
    settings::max_workers().max(2)
}
