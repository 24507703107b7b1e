//! The command that fired an event trigger, read from its parse tree.

mod columnar;
mod command;
mod effect;
mod hazard;
mod intent;
mod lookup;

pub use command::{Command, DroppedColumn};
pub use effect::Effect;
pub use hazard::Hazard;
pub use intent::Intent;
pub use lookup::files_of;
