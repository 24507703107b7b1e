//! From the text of a query to what it reads and, where it can be refreshed incrementally, its plan.

mod condition;
mod lower;
#[allow(unsafe_code)]
mod raw;
mod reads;
mod shape;
mod syntax;
mod underlying;

pub use condition::{Condition, condition};
pub use raw::{Bound, BoundExpression, Object, OutputColumn, RawQuery, Spelling, Statement, print};
pub use reads::{Analysis, analyze, analyze_again, define, is_immutable, relations_under, substituted};
pub use shape::{is_valid, shape};
