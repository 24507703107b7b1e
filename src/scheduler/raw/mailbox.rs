//! Hands jobs to a background worker, one at a time, through a little dynamic shared memory.

use crate::pg::worker::{self, Database, Process, WorkerSpec};
use pgrx::pg_sys;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// A job, as a few numbers.
pub type Message = [u64; 5];

#[derive(Default)]
struct Shared {
    job: [AtomicU64; 5],
    /// From when the job is complete until the answer is.
    is_pending: AtomicBool,
    answer: AtomicU32,
    closed: AtomicBool,
    sender: AtomicI32,
    receiver: AtomicI32,
}

struct Segment(*mut pg_sys::dsm_segment);

impl Segment {
    fn new(segment: *mut pg_sys::dsm_segment) -> Option<Self> {
        // SAFETY: callers pass null, or a segment that they have just mapped.
        unsafe { segment.as_mut().map(|it| pg_sys::dsm_pin_mapping(it)).map(|()| Self(segment)) }
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the segment holds a `Shared`, and stays mapped until it is dropped.
        unsafe { &*pg_sys::dsm_segment_address(self.0).cast() }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { pg_sys::dsm_detach(self.0) }
    }
}

fn own_pid() -> i32 {
    std::process::id() as i32
}

fn process(pid: &AtomicI32) -> Option<*mut pg_sys::PGPROC> {
    // SAFETY: any pid may be asked about.
    Some(unsafe { pg_sys::BackendPidGetProc(pid.load(SeqCst)) }).filter(|found| !found.is_null())
}

fn wake(pid: &AtomicI32) {
    // SAFETY: a `PGPROC` is never freed, and waking the wrong process is harmless.
    process(pid).inspect(|&found| unsafe { pg_sys::SetLatch(&raw mut (*found).procLatch) });
}

/// The sender's end. Dropping it ends the worker.
pub struct Mailbox {
    segment: Segment,
    process: Process,
}

impl Mailbox {
    /// Launches a worker that calls [`serve`]. `None` if the server has no room for it.
    pub fn open(program: WorkerSpec) -> Option<Self> {
        // SAFETY: the segment is large enough, and is initialized before its handle is given out.
        let (segment, handle) = unsafe {
            let segment =
                Segment::new(pg_sys::dsm_create(size_of::<Shared>(), pg_sys::DSM_CREATE_NULL_IF_MAXSEGMENTS as i32))?;
            pg_sys::dsm_segment_address(segment.0)
                .cast::<Shared>()
                .write(Shared { sender: own_pid().into(), ..Shared::default() });
            let handle = pg_sys::dsm_segment_handle(segment.0);
            (segment, handle)
        };
        Some(Self { process: program.launch(Database::current(), handle)?, segment })
    }

    /// Only after the last job has been answered.
    pub fn send(&self, job: Message) {
        let shared = self.segment.shared();
        shared.job.iter().zip(job).for_each(|(to, from)| to.store(from, SeqCst));
        shared.is_pending.store(true, SeqCst);
        wake(&shared.receiver);
    }

    /// The answer to the last job, once it is done.
    pub fn answer(&self) -> Option<u32> {
        let shared = self.segment.shared();
        (!shared.is_pending.load(SeqCst)).then(|| shared.answer.load(SeqCst))
    }

    pub fn has_ended(&self) -> bool {
        self.process.has_ended()
    }

    pub fn terminate(&self) {
        self.process.terminate();
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.segment.shared().closed.store(true, SeqCst);
        match self.answer() {
            Some(_) => wake(&self.segment.shared().receiver),
            None => self.process.terminate(),
        }
    }
}

/// The worker's end: answers jobs until the sender closes the mailbox or is gone.
pub fn serve(handle: u32, mut work: impl FnMut(Message) -> u32) {
    // SAFETY: a handle that is no longer in use gives null.
    let Some(segment) = Segment::new(unsafe { pg_sys::dsm_attach(handle) }) else { return };
    let shared = segment.shared();
    shared.receiver.store(own_pid(), SeqCst);
    while !shared.closed.load(SeqCst) && process(&shared.sender).is_some() {
        if shared.is_pending.load(SeqCst) {
            shared.answer.store(work(shared.job.each_ref().map(|it| it.load(SeqCst))), SeqCst);
            shared.is_pending.store(false, SeqCst);
            wake(&shared.sender);
        } else {
            worker::wait_latch(Duration::from_secs(1));
        }
    }
}
