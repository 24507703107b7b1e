//! Finds the source rows that make a refresh fail.
//!
//! A refresh fails on a row only if the query itself does, or if the query's rows break a rule of the table. So
//! `report` first runs the query. If that shows a failure, `walk` runs the query's plan with `sources`, `join`,
//! `groups` and `recursion`, and the `tracer` runs each of their steps. Each row carries its *origins* along, as
//! `traced` describes. When a step fails, `search` divides its input until single rows are left, and `origins` follows
//! those back to the sources. `rules` tests the table's constraints on the last step's rows.

mod groups;
mod join;
mod origins;
mod recursion;
mod report;
mod rules;
mod search;
mod sources;
mod traced;
mod tracer;
mod walk;

pub use report::failing_rows;
