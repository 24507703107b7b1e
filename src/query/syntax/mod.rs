//! An analyzed query as plain data: names, types and views are resolved, and nothing points into PostgreSQL.

mod query;
mod scalar;
mod support;

pub use query::{
    Cte, Distinct, Grouping, Item, ItemKind, Joined, Limit, Query, SetOperation, SetOperator, SortBy, TableColumn,
    Trace, WindowClause,
};
pub use scalar::{AggregateCall, Scalar, ScalarKind, Sublink, Test, WindowFunction};
pub use support::{IfSupported, Unsupported, unsupported};
