//! Background workers: `launch` starts one from outside, and `life` is what a worker itself calls. `errand` has
//! both sides of a worker that its caller waits for. `hanging_up` frees one that is stuck on another server.

pub mod errand;
pub mod hanging_up;
mod launch;
mod life;

pub use super::backend::database::Database;
pub use launch::{Process, WorkerSpec};
pub use life::{
    Argument, GIVE_WAY, SETTINGS, is_upgrading, is_worker, on_failure, override_setting, report, role,
    set_as_database_default, start, transaction, user_transaction, wait_latch,
};
