//! Event triggers. They let readers follow what DDL does to their sources, or else say that they cannot.

mod columns;
mod drop;
mod events;
mod journal;
mod locks;
mod name_history;
mod names;
mod own_tables;
mod partitions;
#[allow(unsafe_code)]
mod raw;
mod swap;
mod types;

pub use drop::after_drop;
pub use events::{after_command, before_command, init};
pub use raw::Command;
