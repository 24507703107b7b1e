//! PostgreSQL's parser and analyzer, and their trees read into plain data.

mod aggregate;
mod arithmetic;
mod bound;
mod clock;
mod expression;
mod from;
mod level;
mod misprints;
mod named;
mod ordered;
mod scalar;
mod skeleton;
mod stamps;
mod statement;
mod sublink;
mod survey;
pub(super) mod tree;
mod trend;
mod types;
mod written;

pub use bound::{Bound, Spelling};
pub use expression::BoundExpression;
pub use named::{Object, search_path};
pub(super) use statement::print;
pub use statement::{Output, Statement};
pub use survey::{Function, Read, Volatility};
pub use trend::Trend;
pub(super) use types::{describe_type, is_builtin};
pub use written::Written;
