//! The methods of `Plan` that add nodes.
//!
//! `nodes` has the plain ones, and `sink` adds filters. `correlation` joins a subquery to the rows whose columns it
//! reads, by the methods in `hoist`, `nearest` and `bindings`. `as_of` adds the join that `nearest` needs.
//! `clock` moves the clock into maps.

mod as_of;
mod bindings;
mod clock;
mod correlation;
mod hoist;
mod nearest;
mod nodes;
mod sink;
