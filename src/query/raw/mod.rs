//! PostgreSQL's parser and analyzer, and their trees read into plain data.
//!
//! `statement` parses a query. `usage`, `named`, `portability`, `skeleton`, `trend` and `updated_at` each answer one
//! question about it. `reader` and the files that add methods to it turn the tree into `syntax`. `bound`, `expression`,
//! `raw_query` and `mentions` help a stored query follow DDL. `dependents` lets a grouped query read a CTE in place of a
//! table. `inlining` replaces calls of SQL functions by their bodies, with `sql_function`, `call_graph`, `stand_in` and
//! `argument`.
//!
//! Where a file allows `unsafe_op_in_unsafe_fn`, all its unsafe functions have one contract: they need valid trees from
//! the analyzer, and they cast each node by its tag or by its place in the tree.

mod aggregate;
mod aggregate_kinds;
mod argument;
mod arithmetic;
mod bound;
mod call_graph;
mod clock;
mod clock_test;
mod comparison;
mod cte;
mod dependents;
mod expression;
mod from;
mod function;
mod implied;
mod inlining;
mod level;
mod literal;
mod mentions;
mod named;
mod operator_order;
mod portability;
mod raw_query;
mod reader;
mod scalar;
mod skeleton;
mod sql_function;
mod stand_in;
mod statement;
mod strict;
mod sublink;
mod trend;
mod updated_at;
mod usage;
mod where_clause;
mod whole_tables;
mod window;
mod window_kind;

pub use bound::{Bound, Spelling};
pub use expression::BoundExpression;
pub use function::{CalledFunction, Volatility};
pub use inlining::Inlined;
pub use mentions::Mentions;
pub use named::{Object, search_path};
pub use raw_query::RawQuery;
pub use statement::{OutputColumn, PORTABLE, Statement};
pub use trend::Trend;
pub use usage::{QueryUsage, Read};
