//! Checks and runs a task's statements.

pub mod script;
