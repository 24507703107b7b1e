//! The relational IR that every query is lowered to, and the rewrites that make it cheap to maintain.

mod aggregate;
mod bindings;
mod build;
mod correlation;
mod expr;
mod keys;
mod lookups;
mod node;
mod nulls;
mod print;
pub mod rewrite;
mod sink;
mod types;
mod width;
mod window;

pub use aggregate::{Aggregate, Function, Measure, Merge, Simple};
pub use expr::{Col, Comparison, Expr, Order};
pub use node::{Join, JoinKind, Node, NodeId, Op, Plan, Source, Tally};
pub use types::{Class, Type};
pub use width::MOST_STORED_COLUMNS;
pub use window::{Over, Ranking, Reach, SortKey, Top, Window, WindowCall};
