//! The workers that run refreshes. Each stays while it has work, so that its plans stay cached.

use super::SETTINGS;
use crate::catalog::settings;
use crate::dynamic::{self, Verdict};
use crate::pg::mailbox::{self, Mailbox};
use crate::pg::relation::Relation;
use crate::pg::time::Timestamp;
use crate::pg::worker::{self, Program};
use std::time::Duration;

const WORKER: Program = Program { name: "freshet worker", entry: "freshet_worker" };

/// Slots are shared with parallel queries and with other databases.
const LONGEST_IDLE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Job {
    pub table: Relation,
    /// The table, and all that it pulls along.
    pub pipeline: Vec<Relation>,
    pub started_at: Timestamp,
}

struct Worker {
    mailbox: Mailbox,
    job: Option<Job>,
    used_at: Timestamp,
}

#[derive(Default)]
pub struct Pool(Vec<Worker>);

impl Pool {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.0.iter().filter_map(|worker| worker.job.as_ref())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.jobs().count() >= settings::max_workers()
    }

    /// Whether a worker took it. If not, the server has no free slot.
    pub fn start(&mut self, job: Job) -> bool {
        if self.0.iter().all(|worker| worker.job.is_some()) {
            self.0.extend(Mailbox::open(WORKER).map(|mailbox| Worker { mailbox, job: None, used_at: job.started_at }));
        }
        let Some(worker) = self.0.iter_mut().find(|worker| worker.job.is_none()) else { return false };
        worker.mailbox.send(job.table.id());
        worker.job = Some(job);
        true
    }

    /// The jobs that have ended. A worker that was terminated counts as having given way.
    pub fn collect(&mut self) -> Vec<(Job, Verdict)> {
        let (mut ended, now) = (Vec::new(), Timestamp::now());
        self.0.retain_mut(|worker| {
            let is_gone = worker.mailbox.has_ended();
            let verdict = worker
                .mailbox
                .answer()
                .map(|answer| Verdict::ALL[answer as usize])
                .or(is_gone.then_some(Verdict::GaveWay));
            if let Some(verdict) = verdict
                && let Some(job) = worker.job.take()
            {
                ended.push((job, verdict));
                worker.used_at = now;
            }
            !is_gone && (worker.job.is_some() || now.since(worker.used_at) < LONGEST_IDLE)
        });
        ended
    }
}

pub fn run_worker(argument: worker::Argument) {
    mailbox::serve(worker::start(argument, &SETTINGS), |table| dynamic::run_scheduled(Relation::new(table)) as u32);
}
