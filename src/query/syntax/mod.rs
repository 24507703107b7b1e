//! An analyzed query as plain data: names, types and views are settled, and nothing points into PostgreSQL.

mod query;
mod scalar;

pub use query::{
    Cte, Distinct, Grouping, Item, ItemKind, Joined, Limit, Query, SetOperation, SetOperator, SortBy, WindowClause,
};
pub use scalar::{AggregateCall, Scalar, ScalarKind, Sublink, Test, WindowFunction};

/// A construct that keeps a query from being refreshed incrementally, as a phrase that names it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unsupported(pub String);

impl Unsupported {
    pub fn construct(name: &str) -> Self {
        Self(format!("it uses {name}"))
    }
}
