//! `QUALIFY` and `* EXCEPT (...)` as plain PostgreSQL.
//!
//! PostgreSQL's grammar has neither construct, and freshet has no parser of its own. So a few edits make the text
//! parse:
//!
//! ```sql
//! SELECT * EXCEPT (b) FROM t QUALIFY rank() OVER (ORDER BY b) = 1
//! SELECT "*".* FROM t WINDOW "freshet: QUALIFY" AS (PARTITION BY (rank() OVER (ORDER BY b) = 1))
//! ```
//!
//! `clauses` finds these edits among the tokens, and `draft` applies them. `raw` then has PostgreSQL analyze each
//! edited query, with a hook that resolves the star and the condition. It splits the query in two, and has PostgreSQL
//! print it. `script` runs these steps for each statement, and copies all the text that needs no edit.

mod clauses;
mod draft;
#[allow(unsafe_code)]
mod raw;
mod script;

pub use raw::{SqlText, find_nodes};
pub use script::{Script, translate};
