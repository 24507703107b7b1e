//! The rule of each operator, one in each file.

pub mod accumulate;
pub mod clock;
pub mod group;
pub mod join;
mod large_join;
pub mod linear;
mod neighbours;
pub mod outer;
pub mod top_k;
pub mod window;
