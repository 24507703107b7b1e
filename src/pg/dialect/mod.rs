//! What `QUALIFY` and `* EXCEPT (...)` need of PostgreSQL: its lexer, its grammar, its analyzer with a hook on
//! names, and its deparser. `analyze::translate` prepares the text.

mod names;
mod nest;
mod source;

pub use names::Exclusion;
pub(super) use names::find;
pub use source::{Fault, Source};

/// The name of the window whose one partition key carries the condition of a `QUALIFY` through the parser.
pub const CARRIER: &str = "freshet: QUALIFY";
