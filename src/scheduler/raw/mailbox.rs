//! Hands jobs to a background worker, one at a time, through a little dynamic shared memory.
//!
//! The sender writes a job as JSON, sets `is_pending`, and wakes the worker. The worker does the job, writes the
//! outcome over it, clears `is_pending`, and wakes the sender. For example, `"Sweep"` comes back as
//! `{"Sweep":"Done"}`.
//!
//! A new process loads whichever library is installed, so the worker may be of another release than the sender. The
//! sender therefore signs the segment with its version. A worker that finds another signature reads no job, and replies
//! [`Reply::OtherVersion`]. That reply needs only the header, which all releases share.

use super::segment::{Message, Segment, SegmentHeader};
use crate::pg::worker::{self, Database, Process, WorkerSpec};
use pgrx::pg_sys;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::time::Duration;

/// The status of a job whose outcome is in the message. Release 0.1.0 never gives this number.
const DONE: u32 = 100;
/// The status by which every release says that the versions do not match.
const OTHER_VERSION: u32 = u32::MAX;

pub enum Reply<Outcome> {
    Done(Outcome),
    /// The worker did nothing, because its library is not of the sender's version or not of the database's.
    OtherVersion,
}

/// A worker of release 0.1.0 takes these numbers for its job. To that worker, `1, 0` means "test the condition of the
/// task with the OID 0", which does nothing. For the same reason no sender of 0.1.0 ever writes them.
fn signature() -> [u64; 5] {
    let number = |part: &str| part.parse().expect("Cargo gives the parts of the version as numbers");
    let major = number(env!("CARGO_PKG_VERSION_MAJOR"));
    let minor = number(env!("CARGO_PKG_VERSION_MINOR"));
    let patch = number(env!("CARGO_PKG_VERSION_PATCH"));
    [1, 0, major, minor, patch]
}

/// The sender's end. Dropping it ends the worker.
pub struct Mailbox<Job, Outcome> {
    segment: Segment,
    process: Process,
    messages: PhantomData<(Job, Outcome)>,
}

impl<Job: Serialize, Outcome: DeserializeOwned> Mailbox<Job, Outcome> {
    /// Launches a worker that calls [`serve`], with its first job. `None` if the server has no room for it.
    pub fn open(spec: WorkerSpec, job: &Job) -> Option<Self> {
        let header = SegmentHeader { signature: signature(), sender_pid: own_pid().into(), ..SegmentHeader::default() };
        let json = to_json(job);
        let segment = Segment::create(header, json.len() + spare_bytes())?;
        post(&segment, &json);
        let process = spec.launch(Database::current(), segment.handle())?;
        Some(Self { segment, process, messages: PhantomData })
    }

    /// The worker must have replied to the last job. Gives false if the job is too long for this mailbox.
    pub fn send(&self, job: &Job) -> bool {
        let json = to_json(job);
        let fits = json.len() <= own_message(&self.segment).capacity();
        if fits {
            post(&self.segment, &json);
        }
        fits
    }

    /// Whether the last job has said that it has taken its snapshot.
    pub fn has_snapshot(&self) -> bool {
        own_message(&self.segment).head.has_snapshot.load(SeqCst)
    }

    /// The reply to the last job, once there is one.
    pub fn reply(&self) -> Option<Reply<Outcome>> {
        let header = self.segment.header();
        if header.is_pending.load(SeqCst) {
            return None;
        }
        if header.status.load(SeqCst) == DONE
            && let Some(outcome) = read(&self.segment)
        {
            return Some(Reply::Done(outcome));
        }
        Some(Reply::OtherVersion)
    }

    pub fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    pub fn terminate(&self) {
        self.process.terminate();
    }
}

impl<Job, Outcome> Drop for Mailbox<Job, Outcome> {
    fn drop(&mut self) {
        let header = self.segment.header();
        header.is_closed.store(true, SeqCst);
        if header.is_pending.load(SeqCst) {
            self.process.terminate();
        } else {
            wake(&header.worker_pid);
        }
    }
}

/// The worker's end: replies to jobs until the sender closes the mailbox or is gone. `handle` is the argument with
/// which [`Mailbox::open`] launched this worker. `work` gets the job, and a function to call once it has its snapshot.
pub fn serve<Job: DeserializeOwned, Outcome: Serialize>(handle: u32, work: impl Fn(Job, &dyn Fn()) -> Reply<Outcome>) {
    // SAFETY: only a mailbox launches a worker that comes here, and it passes the handle of its segment.
    let Some(segment) = (unsafe { Segment::attach(handle) }) else { return };
    let header = segment.header();
    header.worker_pid.store(own_pid(), SeqCst);
    while !header.is_closed.load(SeqCst) && !find_process(&header.sender_pid).is_null() {
        if !header.is_pending.load(SeqCst) {
            worker::wait_latch(Duration::from_secs(1));
            continue;
        }
        let mut status = OTHER_VERSION;
        if header.signature == signature()
            && let Some(job) = read(&segment)
            && let Reply::Done(outcome) = work(job, &|| own_message(&segment).head.has_snapshot.store(true, SeqCst))
        {
            own_message(&segment).write(&to_json(&outcome));
            status = DONE;
        }
        header.status.store(status, SeqCst);
        header.is_pending.store(false, SeqCst);
        wake(&header.sender_pid);
    }
}

/// Room for any outcome, which may list the running transactions, and for all but the longest of later jobs.
fn spare_bytes() -> usize {
    const BYTES_OF_LISTED_XID: usize = 21;
    // SAFETY: the function reads a number that is fixed when the server starts.
    let most_running = unsafe { pg_sys::GetMaxSnapshotXidCount() } as usize;
    16_384 + most_running * BYTES_OF_LISTED_XID
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("jobs and outcomes are plain data")
}

fn own_message(segment: &Segment) -> Message<'_> {
    segment.message().expect("a segment of this release has a message")
}

fn post(segment: &Segment, job: &[u8]) {
    let message = own_message(segment);
    message.write(job);
    message.head.has_snapshot.store(false, SeqCst);
    segment.header().is_pending.store(true, SeqCst);
    wake(&segment.header().worker_pid);
}

/// `None` if another build of the library wrote a message that this one cannot read.
fn read<T: DeserializeOwned>(segment: &Segment) -> Option<T> {
    serde_json::from_slice(&segment.message()?.read()).ok()
}

fn own_pid() -> i32 {
    std::process::id() as i32
}

/// Null if there is no such process.
fn find_process(pid: &AtomicI32) -> *mut pg_sys::PGPROC {
    // SAFETY: any pid may be asked about.
    unsafe { pg_sys::BackendPidGetProc(pid.load(SeqCst)) }
}

fn wake(pid: &AtomicI32) {
    let process = find_process(pid);
    if !process.is_null() {
        // SAFETY: a `PGPROC` is never freed, and waking the wrong process is harmless.
        unsafe { pg_sys::SetLatch(&raw mut (*process).procLatch) };
    }
}
