//! PostgreSQL's parser and analyzer, and their trees read into plain data.

mod aggregate;
mod arithmetic;
mod bound;
mod clock;
mod expression;
mod from;
mod level;
mod literal;
mod named;
mod operator_order;
mod ordered;
mod raw_query;
mod scalar;
mod skeleton;
mod statement;
mod sublink;
mod trend;
mod updated_at;
mod usage;

pub use bound::{Bound, Spelling};
pub use expression::BoundExpression;
pub use named::{Object, search_path};
pub use raw_query::RawQuery;
pub use statement::{OutputColumn, Statement, print};
pub use trend::Trend;
pub use usage::{CalledFunction, Read, Volatility};
