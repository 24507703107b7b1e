//! Every error that freshet raises, with its SQLSTATE, its message and its hint.

mod kinds;
mod report;
mod syntax_hints;

pub use kinds::*;
