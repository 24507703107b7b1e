//! The scheduler's workers.
//!
//! A worker that refreshes tables and tests conditions stays while it has work, so that its plans stay cached. A task
//! runs in a new worker of its own, which is connected as the task's owner.

use super::job::{Job, JobOutcome};
use super::raw::mailbox::{Mailbox, Reply};
use crate::catalog::settings;
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::Timestamp;
use crate::pg::worker::WorkerSpec;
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
    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.workers.iter().filter_map(|worker| worker.job)
    }

    fn task_jobs(&self) -> usize {
        self.jobs().filter_map(Job::task).count()
    }

    /// A sweep counts as a refresh.
    pub fn is_refreshing(&self) -> bool {
        self.jobs().count() > self.task_jobs()
    }

    pub fn has_room_for_refresh(&self) -> bool {
        !self.is_refreshing() || self.jobs().count() < settings::max_workers()
    }

    /// Tasks leave one worker to the refreshes.
    pub fn has_room_for_task(&self) -> bool {
        self.jobs().count() < most_workers() && self.task_jobs() + 1 < most_workers()
    }

    /// Tells whether a worker took the job. If none did, the server has no free slot.
    pub fn start(&mut self, job: Job, timeout: Option<Duration>) -> bool {
        let Some(mailbox) = self.take_idle().or_else(|| Mailbox::open(WORKER)) else { return false };
        self.assign(mailbox, job, timeout);
        true
    }

    /// Like [`Self::start`], but in a new worker that connects as `role`.
    pub fn start_as(&mut self, role: Role, job: Job, timeout: Option<Duration>) -> bool {
        let mailbox = Mailbox::open(WorkerSpec { name: "freshet task", role: Some(role), ..WORKER });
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

    fn assign(&mut self, mailbox: JobMailbox, job: Job, timeout: Option<Duration>) {
        let since = Timestamp::now();
        mailbox.send(&job);
        self.workers.push(Worker { mailbox, job: Some(job), since, timeout });
    }

    /// Gives the jobs that have ended since the last call, and drops the workers that are of no more use.
    pub fn collect(&mut self) -> Vec<EndedJob> {
        let now = Timestamp::now();
        let mut ended = Vec::new();
        for mut worker in std::mem::take(&mut self.workers) {
            // This comes before the look at the reply, so that the reply of a worker that then ends is not missed.
            let is_gone = worker.mailbox.has_ended();
            let Some(job) = worker.job else {
                if !is_gone && now.since(worker.since) < LONGEST_IDLE {
                    self.workers.push(worker);
                }
                continue;
            };
            let reply = worker.mailbox.reply();
            if reply.is_none() && !is_gone {
                worker.terminate_if_overdue(now);
                self.workers.push(worker);
                continue;
            }
            ended.push(EndedJob { job, started_at: worker.since, reply });
            if !is_gone && !matches!(job, Job::RunTask(_)) {
                worker.job = None;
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
