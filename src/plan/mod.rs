//! The relational IR that every query is lowered to, and the rewrites that make it cheap to maintain.

mod aggregate;
mod build;
mod expr;
mod node;
mod print;
pub mod properties;
pub mod rewrite;
mod window;

pub use aggregate::{Accumulator, Aggregate, AggregateFunction, Merge, Simple};
pub use expr::{Col, Comparison, Expr, Literal, Order};
pub use node::{Accumulate, Join, JoinKind, Node, NodeId, Op, Plan, Source};
pub use window::{Over, Ranking, Reach, SortKey, TopK, Window, WindowCall};
