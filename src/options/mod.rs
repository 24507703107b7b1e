//! The arguments of freshet's functions, parsed once into types.

mod choice;
pub mod names;
mod target_lag;

pub(crate) use choice::choice;
pub use choice::{Choice, Initialize, RefreshMode};
pub use target_lag::TargetLag;
