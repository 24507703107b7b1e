//! The relational IR that every query is lowered to, and the rewrites that make it cheap to maintain.

mod aggregate;
mod build;
mod expr;
mod keys;
mod lookups;
mod node;
mod print;
pub mod rewrite;
mod types;

pub use aggregate::{Aggregate, Function, Measure, Merge, Simple};
pub use expr::{Col, Comparison, Expr, Order};
pub use node::{Join, Node, NodeId, Op, Plan, Source, Tally};
pub use types::{Class, Type};
