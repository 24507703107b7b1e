//! The arguments of freshet's functions, parsed once into types.

pub mod names;
mod values;

pub use values::*;
