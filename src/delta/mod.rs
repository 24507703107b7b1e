//! From a plan and its sources' changes to the change of its result.
//!
//! A change Δ is a bag of rows, each with a weight `w` of +1 or −1. In the equations that head the
//! operators' files, a bare name is a node's rows after the change.

mod current;
mod engine;
mod explain;
mod keyed;
mod operators;
mod recompute;
mod runtime;

pub use engine::refresh;
pub use explain::explain;
pub use recompute::{both_sides, overwrite, rebuild};
pub use runtime::{Edit, Rows, Runtime};

#[cfg(test)]
mod tests;
