//! Dimensions, which are built from change events.

mod define;
mod events;

pub use define::*;
