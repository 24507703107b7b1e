//! Background workers: `launch` starts one from outside, and `life` is what a worker itself calls.

mod launch;
mod life;

pub use super::backend::database::Database;
pub use launch::{Process, WorkerSpec};
pub use life::{Argument, is_upgrading, on_failure, report, role, start, transaction, user_transaction, wait_latch};
