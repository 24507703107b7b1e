//! Dimensions, which are built from change events.
//!
//! A dimension is a dynamic table whose query is written here. `define.rs` checks the arguments. `events.rs` writes the
//! query from events to states, which is all that type 1 needs, and `versions.rs` writes the query from states to
//! versions.

mod define;
mod events;
mod index;
mod retype;
mod versions;

pub use define::{NewDimension, define};
pub use retype::check_key_types;
