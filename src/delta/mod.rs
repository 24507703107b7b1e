//! Runs a `Program`: from the changes of its sources to the change of its result.
//!
//! A change Δ is a bag of rows, each with a weight `w` of +1 or −1. In the equations that head the files in
//! `operators/`, a bare name is a node's rows after the change. `docs/design/incremental.md` has an example.
//!
//! From the bottom up:
//!
//! - `runtime` is all that the engine needs from the database.
//! - `clauses`, `plain`, `current`, `probe` and `fragment` write SQL that has nothing to do with changes.
//! - `context` is what a rule is given. `keyed` and `large_join` find the unchanged rows that a rule asks for.
//! - `band`, `existence` and `nearest` are parts of the rules for joins.
//! - `operators/` has the rule of each method.
//! - `engine` calls the rules in order, and `explain` records that as text. `recompute` needs no rules.

mod band;
pub mod clauses;
mod context;
mod current;
mod derivations;
mod engine;
mod existence;
mod explain;
pub mod fragment;
mod keyed;
mod large_join;
mod loop_limit;
mod nearest;
mod operators;
pub mod plain;
mod plain_loop;
mod probe;
mod recompute;
mod runtime;

pub use engine::refresh;
pub use explain::explain;
pub use nearest::{by_merge as as_of_by_merge, point as as_of_point};
pub use probe::probe;
pub use recompute::{both_sides, from_state, overwrite, rebuild, result_from_sources};
pub use runtime::{Edit, Rows, Runtime, Served};

#[cfg(test)]
mod tests;
