//! The life of a worker: it connects, and does the jobs that the scheduler sends.

use super::constants::{GIVE_WAY, SETTINGS};
use super::job::{Job, JobOutcome};
use super::raw::mailbox::{self, Reply};
use super::{handover, sweep};
use crate::pg::worker;
use crate::{pipe, pipeline, task};

pub fn run_worker(argument: worker::Argument) {
    let mut settings = SETTINGS.to_vec();
    let runs_task = worker::role().is_some();
    if !runs_task {
        settings.push(GIVE_WAY);
    }
    let mailbox_handle = worker::start(argument, &settings);
    mailbox::serve(mailbox_handle, reply_to);
}

fn reply_to(job: Job, note_snapshot: &dyn Fn()) -> Reply<JobOutcome> {
    if handover::mismatch().is_some() {
        return Reply::OtherVersion;
    }
    Reply::Done(match job {
        Job::Refresh(step) => JobOutcome::Table(pipeline::run_scheduled(&step, note_snapshot)),
        Job::TestCondition(anchor) => JobOutcome::Task(task::test_condition(anchor)),
        Job::RunTask(assignment) => JobOutcome::Task(task::run_assignment(assignment)),
        Job::LoadFiles(delivery) => JobOutcome::Pipe(pipe::run_delivery(&delivery)),
        Job::Sweep => JobOutcome::Sweep(sweep::run_in_worker()),
        Job::AskShards(tables) => JobOutcome::Shards(pipeline::find_silent_shard(&tables)),
    })
}
