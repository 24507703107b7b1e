//! Refreshes a window from the rows around its changed rows. `docs/design/windows.md` has a worked example.
//!
//! - A *point* is a value of the partition and of the sort keys. Its rows are always read together.
//! - A *segment* is a run of points, with none missing, around some changed points.
//! - A segment's *margins* are the points so near its ends that their rows may read rows outside it.
//!
//! `rule` has the steps. `search` finds points and rows in the state table, `points` puts the points together into
//! segments, and `values` computes the calls within segments.

mod points;
mod rule;
mod search;
mod values;

pub use rule::refresh;
