//! The current transaction, its snapshots and its locks.

pub mod deadlock;
pub mod held_snapshot;
pub mod lock;
pub mod snapshot;
mod state;
pub mod timer;
pub mod wal;

pub use state::*;
