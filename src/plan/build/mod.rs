//! The methods of `Plan` that add nodes.
//!
//! `nodes` has the plain ones, and `sink` adds filters. `correlation` joins a subquery to the rows whose columns it
//! reads, by the methods in `hoist` and `bindings`.

mod bindings;
mod correlation;
mod hoist;
mod nodes;
mod sink;
