//! PostgreSQL's parser and analyzer, and their trees read into plain data.

mod aggregate;
mod arithmetic;
mod bound;
mod clock;
mod from;
mod level;
mod misprints;
mod ordered;
mod scalar;
mod stamps;
mod statement;
mod sublink;
mod survey;
pub(super) mod tree;
mod types;

pub use bound::{Bound, Spelling};
pub(super) use statement::print;
pub use statement::{Output, Statement};
pub use survey::{Function, Read, Volatility};
pub(super) use types::{describe_type, is_builtin};
