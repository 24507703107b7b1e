//! What `QUALIFY` and `* EXCEPT (...)` need of PostgreSQL: its lexer, its grammar, its analyzer with a hook on
//! names, and its deparser. `analyze::translate` prepares the text.

mod names;
mod nest;
mod sql_text;

pub use names::{Exclusion, find};
pub use sql_text::{LocatedError, SqlText};

/// The name of the window whose one partition key carries the condition of a `QUALIFY` through the parser.
pub const QUALIFY_WINDOW: &str = "freshet: QUALIFY";
