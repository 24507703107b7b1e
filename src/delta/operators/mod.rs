//! The rule of each method, one in each file. A rule's `refresh` gives its node's change, and writes the node's state
//! table if it has one.

pub mod accumulate;
pub mod arrange;
pub mod as_of;
pub mod clock;
mod extremes;
pub mod group;
pub mod join;
pub mod linear;
pub mod loop_all;
pub mod loop_distinct;
mod loop_step;
pub mod outer;
pub mod positions;
pub mod scan;
pub mod segments;
pub mod top_k;
pub mod window;
