//! What can be inferred about a node's rows.

mod keys;
mod nulls;
pub mod width;
