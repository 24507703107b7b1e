//! Has a short-lived worker do something in transactions of its own, while the caller's transaction stays open.
//!
//! The request and the answer pass through dynamic shared memory. PostgreSQL cannot see that the caller waits for the
//! worker, so it finds no deadlock through the two. The worker must therefore give up every wait by itself.

use super::launch::{Process, WorkerSpec};
use super::life::{self, Argument};
use crate::error::{Error, Result};
use crate::pg::backend::database::Database;
use pgrx::pg_sys;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};

/// How long the caller waits for a free slot. Other errands, and the workers of short parallel queries, end sooner.
const WAIT_FOR_SLOT: Duration = Duration::from_millis(250);
const WAIT_AFTER_TERMINATING: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(1);

/// The room for the answer, in bytes of JSON. It holds a snapshot of over a thousand running transactions.
const LONGEST_ANSWER: usize = 32 * 1024;

/// The start of the segment. The request follows it. The caller touches neither while the worker lives.
#[repr(C)]
struct Header {
    request_length: usize,
    answer_length: usize,
    answer: [u8; LONGEST_ANSWER],
}

/// A worker that must not outlast its caller's wait, or it might commit after the caller has cleaned up.
struct Awaited(Process);

impl Drop for Awaited {
    fn drop(&mut self) {
        let started = Instant::now();
        while !self.0.has_ended() && started.elapsed() < WAIT_AFTER_TERMINATING {
            self.0.terminate();
            std::thread::sleep(POLL_EVERY);
        }
    }
}

/// Gives `None` if no worker could be started, or if it ended without an answer that fits.
pub fn run<Answer: DeserializeOwned>(worker: WorkerSpec, request: &impl Serialize) -> Result<Option<Answer>> {
    let request = serde_json::to_vec(request).map_err(|error| Error::internal(error.to_string()))?;
    let flags = pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32;
    // SAFETY: the segment has room for the header and the request. It is mapped until it is detached here or by an
    // abort, and the worker has ended before its answer is read.
    unsafe {
        let segment = pg_sys::dsm_create(size_of::<Header>() + request.len(), flags);
        if segment.is_null() {
            return Ok(None);
        }
        let header = pg_sys::dsm_segment_address(segment).cast::<Header>();
        header.write(Header { request_length: request.len(), answer_length: 0, answer: [0; LONGEST_ANSWER] });
        header.add(1).cast::<u8>().copy_from(request.as_ptr(), request.len());

        launch_and_wait(worker, pg_sys::dsm_segment_handle(segment));
        let Header { answer, answer_length, .. } = header.read_volatile();
        pg_sys::dsm_detach(segment);
        pg_sys::AcceptInvalidationMessages();
        Ok(serde_json::from_slice(&answer[..answer_length]).ok())
    }
}

fn launch_and_wait(worker: WorkerSpec, handle: u32) {
    let started = Instant::now();
    while !life::is_upgrading() && started.elapsed() < WAIT_FOR_SLOT {
        if let Some(process) = worker.launch(Database::current(), handle) {
            let awaited = Awaited(process);
            while !awaited.0.has_ended() {
                pause();
            }
            return;
        }
        pause();
    }
}

fn pause() {
    let events = pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    // SAFETY: a backend has a latch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, POLL_EVERY.as_millis() as _, pg_sys::PG_WAIT_EXTENSION)
    };
    pg_sys::check_for_interrupts!();
}

/// The life of a worker that [`run`] has launched. It does nothing if the caller has gone.
pub fn serve<Request: DeserializeOwned, Answer: Serialize>(
    argument: Argument,
    settings: &[(&str, &str)],
    work: impl FnOnce(Request) -> Answer,
) {
    let handle = life::start(argument, settings);
    // SAFETY: the handle is that of the segment which `run` has filled. It stays mapped until the process ends.
    unsafe {
        let segment = pg_sys::dsm_attach(handle);
        if segment.is_null() {
            return;
        }
        let header = pg_sys::dsm_segment_address(segment).cast::<Header>();
        let request = std::slice::from_raw_parts(header.add(1).cast::<u8>(), (*header).request_length);
        let Ok(request) = serde_json::from_slice(request) else { return };
        let answer = serde_json::to_vec(&work(request)).unwrap_or_default();
        let Some(room) = (*header).answer.get_mut(..answer.len()) else { return };
        room.copy_from_slice(&answer);
        (*header).answer_length = answer.len();
    }
}
