//! Frees a worker that is stuck on a server which has stopped answering.
//!
//! When a wait for another server is cancelled, postgres_fdw asks that server to cancel its query too. Before
//! PostgreSQL 17, it waits for the answer to that without any limit, and no signal ends the wait. So a timer shuts the
//! worker's connections down once the worker is overdue, or was told to end a second ago. postgres_fdw then
//! sees connections that have failed.
//!
//! If a standby takes over a server's address, new connections work, and only TCP can tell that an old one is dead. So
//! the timer also has TCP probe the worker's connections, which by default it would do after two hours.

use super::life::is_worker;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::compat;
use pgrx::pg_sys;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

const TICK_MS: c_int = 500;

/// An exit or a cancellation gets so many ticks to go through by itself.
const TICKS_OF_GRACE: u32 = 3;

/// New connections are looked for once in so many ticks.
const TICKS_BETWEEN_LOOKS: u32 = 4;

/// The descriptors after those of the standard streams. A process has at most 1,000 files open by default.
const DESCRIPTORS: std::ops::Range<c_int> = 3..2048;

static TICKS: AtomicU32 = AtomicU32::new(0);

/// How many ticks are left until the connections are shut down. At 0, nothing is due.
static TICKS_LEFT: AtomicU32 = AtomicU32::new(0);

/// The connections that the worker had before its first wait. They may be the server's own.
static SPARED: OnceLock<Vec<c_int>> = OnceLock::new();

/// The ticks that were left of the enclosing limit.
struct Resume(u32);

impl Drop for Resume {
    fn drop(&mut self) {
        TICKS_LEFT.store(self.0, Relaxed);
    }
}

/// Shuts the connections down if `work` outlasts `limit`. The time within an inner limit does not count towards an outer
/// one. Outside a worker, nothing is ever shut down.
pub fn when_overdue<T>(limit: Duration, work: impl FnOnce() -> T) -> T {
    if !is_worker() {
        return work();
    }
    stand_by();
    let _resume = Resume(TICKS_LEFT.swap(limit.as_millis() as u32 / TICK_MS as u32 + TICKS_OF_GRACE, Relaxed));
    work()
}

/// For a worker that is about to connect to another server. From now on it can be ended whatever that server does.
pub fn stand_by() {
    if is_worker() && SPARED.get().is_none() {
        SPARED.get_or_init(|| DESCRIPTORS.filter(|&descriptor| is_connection(descriptor)).collect());
        let first = Timestamp::now().plus(Duration::from_millis(TICK_MS as u64));
        // SAFETY: the timer is this module's own, and its handler lives as long as the process.
        unsafe {
            compat::enable_timeout_every(compat::register_timeout(compat::ANY_FREE_TIMER, tick), first.0, TICK_MS)
        };
    }
}

/// The timer's handler. It makes only system calls that a signal handler may make.
extern "C-unwind" fn tick() {
    if TICKS.fetch_add(1, Relaxed).is_multiple_of(TICKS_BETWEEN_LOOKS) {
        own_connections().for_each(probe_when_silent);
    }
    // SAFETY: a backend has one thread.
    let is_leaving = unsafe { pg_sys::proc_exit_inprogress || pg_sys::ProcDiePending != 0 };
    let ticks_left = TICKS_LEFT.load(Relaxed);
    if is_leaving && !(1..=TICKS_OF_GRACE).contains(&ticks_left) {
        return TICKS_LEFT.store(TICKS_OF_GRACE, Relaxed);
    }
    if ticks_left != 1 {
        return TICKS_LEFT.store(ticks_left.saturating_sub(1), Relaxed);
    }
    for descriptor in own_connections() {
        // SAFETY: the descriptor stays open, and its owner finds the connection closed.
        unsafe { libc::shutdown(descriptor, libc::SHUT_RDWR) };
    }
}

fn own_connections() -> impl Iterator<Item = c_int> {
    let is_own = |descriptor: &c_int| SPARED.get().is_some_and(|spared| !spared.contains(descriptor));
    DESCRIPTORS.filter(is_own).filter(|&descriptor| is_connection(descriptor))
}

/// This has no effect on a Unix socket, or if the foreign server has the option `keepalives '0'`.
#[cfg(target_os = "linux")]
fn probe_when_silent(descriptor: c_int) {
    let seconds: c_int = 10;
    let length = size_of::<c_int>() as libc::socklen_t;
    for option in [libc::TCP_KEEPIDLE, libc::TCP_KEEPINTVL] {
        // SAFETY: the length is that of the value.
        unsafe { libc::setsockopt(descriptor, libc::IPPROTO_TCP, option, (&raw const seconds).cast(), length) };
    }
}

#[cfg(not(target_os = "linux"))]
fn probe_when_silent(_descriptor: c_int) {}

fn is_connection(descriptor: c_int) -> bool {
    let mut kind: c_int = 0;
    let mut length = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: any descriptor may be asked about, and the length is that of the answer's room.
    let status =
        unsafe { libc::getsockopt(descriptor, libc::SOL_SOCKET, libc::SO_TYPE, (&raw mut kind).cast(), &mut length) };
    status == 0 && kind == libc::SOCK_STREAM
}
