//! The shared memory between the scheduler and its workers.

pub mod mailbox;
pub mod segment;
