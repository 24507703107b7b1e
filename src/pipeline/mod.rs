//! Refreshes a table together with those upstream of it.

pub mod run;
mod scheduled;

pub use run::{refresh, verify};
pub use scheduled::{TableVerdict, release_laggards, run_scheduled};
