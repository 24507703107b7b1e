//! The workers. Those that refresh tables and test conditions stay while they have work, so that their
//! plans stay cached. A task runs in one of its own, which is connected as its owner.

use super::job::Job;
use super::raw::mailbox::Mailbox;
use crate::catalog::settings;
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::Timestamp;
use crate::pg::worker::WorkerSpec;
use std::time::Duration;

const WORKER: WorkerSpec = WorkerSpec { name: "freshet worker", entry: "freshet_worker", role: None, restarts: false };

/// Slots are shared with parallel queries and with other databases.
const LONGEST_IDLE: Duration = Duration::from_secs(10);
/// A worker keeps to a timeout by itself, unless the task catches every cancellation.
const GRACE: Duration = Duration::from_secs(3);

struct Worker {
    mailbox: Mailbox,
    job: Option<Job>,
    /// When it began its job, or became idle.
    since: Timestamp,
    timeout: Option<Duration>,
}

pub struct Ended {
    pub job: Job,
    pub started_at: Timestamp,
    /// `None` if the worker was terminated, or could not connect.
    pub answer: Option<usize>,
}

#[derive(Default)]
pub struct Pool(Vec<Worker>);

impl Pool {
    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        self.0.iter().filter_map(|worker| worker.job)
    }

    fn task_jobs(&self) -> usize {
        self.jobs().filter_map(Job::task).count()
    }

    pub fn is_refreshing(&self) -> bool {
        self.jobs().count() > self.task_jobs()
    }

    pub fn has_room_for_refresh(&self) -> bool {
        !self.is_refreshing() || self.jobs().count() < settings::max_workers()
    }

    /// Tasks leave one worker to the refreshes. If there is only one, they get another.
    pub fn has_room_for_task(&self) -> bool {
        self.jobs().count() < most_workers() && self.task_jobs() + 1 < most_workers()
    }

    /// Whether a worker took it. If not, the server has no free slot.
    pub fn start(&mut self, job: Job, timeout: Option<Duration>) -> bool {
        let Some(mailbox) = self.take_idle().or_else(|| Mailbox::open(WORKER)) else { return false };
        self.assign(mailbox, job, timeout);
        true
    }

    /// As [`Self::start`], in a new worker. An idle one makes room for it, now or for the next try.
    pub fn start_as(&mut self, role: Role, job: Job, timeout: Option<Duration>) -> bool {
        let mailbox = Mailbox::open(WorkerSpec { name: "freshet task", role: Some(role), ..WORKER });
        if mailbox.is_none() || self.0.len() >= most_workers() {
            self.take_idle();
        }
        mailbox.map(|mailbox| self.assign(mailbox, job, timeout)).is_some()
    }

    /// The one that was used last, so that a spare one stays idle and leaves.
    fn take_idle(&mut self) -> Option<Mailbox> {
        Some(self.0.remove(self.0.iter().rposition(|worker| worker.job.is_none())?).mailbox)
    }

    fn assign(&mut self, mailbox: Mailbox, job: Job, timeout: Option<Duration>) {
        let since = Timestamp::now();
        mailbox.send(job.message());
        self.0.push(Worker { mailbox, job: Some(job), since, timeout });
    }

    pub fn collect(&mut self) -> Vec<Ended> {
        let (mut ended, now) = (Vec::new(), Timestamp::now());
        self.0.retain_mut(|worker| {
            // In this order, so that the answer of a worker that then ends is not missed.
            let (is_gone, answer) = (worker.mailbox.has_ended(), worker.mailbox.answer());
            let Some(job) = worker.job else { return !is_gone && now.since(worker.since) < LONGEST_IDLE };
            if !is_gone && answer.is_none() {
                if worker.timeout.is_some_and(|timeout| now.since(worker.since) > timeout + GRACE) {
                    worker.mailbox.terminate();
                }
                return true;
            }
            ended.push(Ended { job, started_at: worker.since, answer: answer.map(|it| it as usize) });
            (worker.job, worker.since) = (None, now);
            !is_gone && !matches!(job, Job::Run(_))
        });
        ended
    }
}

fn most_workers() -> usize {
    settings::max_workers().max(2)
}
