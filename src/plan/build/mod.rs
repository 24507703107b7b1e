//! Adds nodes to a plan.

mod bindings;
mod correlation;
mod nodes;
mod sink;
