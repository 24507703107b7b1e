//! What `QUALIFY` and `* EXCEPT (...)` need of PostgreSQL: its lexer, its grammar, its analyzer with a hook on
//! names, and its deparser.

mod nest;
mod qualify_window;
mod raw_tree;
mod resolver;
mod sql_text;
mod star;

pub use qualify_window::QUALIFY_WINDOW;
pub use raw_tree::find_nodes;
pub use sql_text::{LocatedError, SqlText};
pub use star::Exclusion;
