//! `QUALIFY` and `* EXCEPT (...)` as plain PostgreSQL.
//!
//! A few edits make the text parse, and PostgreSQL's grammar decides whether a `qualify` is a clause or a name.
//! `pg::dialect` then analyzes each query that was edited, and prints it anew. All else is copied.

mod clauses;
mod draft;
#[allow(unsafe_code)]
mod raw;
mod script;

pub use raw::{SqlText, find};
pub use script::{Script, translate};
