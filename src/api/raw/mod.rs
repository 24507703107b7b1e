//! The arguments and results that pgrx does not convert.

pub mod call;
pub mod cast;
pub mod json;
