//! All the valid answers to a query, as one set of rows with leeway.
//!
//! Take `SELECT name FROM scores ORDER BY points LIMIT 2`, where ann has 1 point, and bob and eve both have 2:
//!
//! | `name` | `sure` | `choice` | `quota` |
//! |---|---|---|---|
//! | ann | yes | | |
//! | bob | no | 2 | 1 |
//! | eve | no | 2 | 1 |
//!
//! Every answer has ann, and exactly one row of choice 2. A single value can be *open* in a like way.
//!
//! `leeway` describes such rows. `walk` computes them for each operator of the query's plan, with a file for each kind
//! of operator. `judgement` holds a table against them. An operator that cannot keep track of the leeway widens it, so
//! that a valid answer is never rejected.

mod as_of;
mod call;
mod expression;
mod group;
mod join;
mod judgement;
mod leeway;
mod linear;
mod peers;
mod recursion;
mod walk;
mod window;

pub use walk::{Verdict, judge};
