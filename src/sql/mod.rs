//! SQL text, names, tokens and descriptions of types.

mod text;
pub mod token;
mod types;

pub use text::*;
pub use types::*;
