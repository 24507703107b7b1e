//! Tasks: SQL that runs on a schedule, on a condition, or after other tasks.

mod define;
mod graph;
mod names;
#[allow(unsafe_code)]
pub mod raw;
mod run;
mod scheduled;
mod statements;

pub use define::{NewTask, create, drop_anchors, forget_dropped, remove, resume, suspend};
pub use run::execute;
pub use scheduled::{Assignment, TaskVerdict, for_scheduler, next_run_at, record_loss, run_turn, test_condition};
