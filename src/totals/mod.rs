//! Running values that no type of PostgreSQL can hold, such as a sum of floats that was never rounded.
//! `docs/design/aggregates.md` has an example.
//!
//! `list` is the stored form, a list of whole numbers. `floats` and `counts` say what a row adds to that list, and
//! compute an aggregate's result from it. `exact` has the arithmetic that `floats` needs.

pub mod counts;
mod exact;
pub mod floats;
mod list;

pub use list::{Adder, Totals};

use crate::error::Error;

fn unknown_aggregate(name: &str, valid: &str) -> Error {
    Error::InvalidOption { option: "aggregate", value: name.into(), valid: valid.into() }
}
