//! From the text of a query to what it reads and, where it can be refreshed incrementally, its plan.
//!
//! `analysis` has the steps. `raw` reads PostgreSQL's tree into the plain data of `syntax`, and `lower` makes the plan
//! from that. `docs/design/queries.md` follows one query through them.

mod analysis;
mod condition;
mod lower;
mod obstacles;
#[allow(unsafe_code)]
mod raw;
pub mod row_condition;
mod shape;
mod sharding;
mod substitution;
mod syntax;
mod underlying;
mod written;

pub use analysis::{Analysis, analyze, analyze_again, define};
pub use condition::{Condition, condition};
pub use lower::Ties;
pub use raw::{
    Bound, BoundExpression, CalledFunction, Mentions, Object, OutputColumn, PORTABLE, RawQuery, Spelling, Statement,
};
pub use shape::{is_valid, shape};
pub use sharding::{FragmentQuery, NEEDS_ORDER, RemoteColumn, ShardUse, Sharded};
pub use substitution::{relations_under, substituted};
pub use written::plan_as_written;
