//! One background worker in each database decides what is due, and a small pool of workers runs it.
//!
//! `start` launches the scheduler, which runs `main_loop`. In each round, `tasks`, `pipes`, `tables`, `sweeper` and
//! `lookout` hand a `job` to the `pool` for whatever is due, and learn from the jobs that have ended. `worker` is the other
//! side: the process that does a job. `docs/design/scheduling.md` has the whole picture.

mod blocked_tables;
mod blockers;
mod constants;
mod database_settings;
mod handover;
mod idle_tables;
mod job;
mod lookout;
mod main_loop;
mod pipes;
mod pool;
#[allow(unsafe_code)]
mod raw;
mod stall_watch;
mod start;
mod status_locks;
mod sweep;
mod sweeper;
mod tables;
mod tasks;
mod upkeep;
mod watched_pipe;
mod worker;

pub use main_loop::run_scheduler;
pub use start::{ensure_running, ensure_running_soon, init, is_enabled, run_launcher, wake};
pub use worker::run_worker;
