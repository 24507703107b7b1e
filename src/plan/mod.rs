//! What a query means, as a graph of a few relational operators. `docs/design/incremental.md` has an example.
//!
//! The files here define the operators and their expressions. `build/` adds nodes to a plan, `properties/` infers
//! facts about a node's rows, `rewrite/` simplifies a whole plan, and `split/` divides one among servers.

mod accumulate;
mod aggregate;
mod as_of;
mod build;
mod call_parts;
mod clock_value;
mod expr;
mod frame;
mod graph;
mod numbers;
mod op;
mod positions;
mod print;
pub mod properties;
mod reach;
mod recursion;
pub mod rewrite;
pub mod split;
mod user_names;
mod window;

pub use accumulate::{Accumulate, Accumulator, Merge};
pub use aggregate::{Aggregate, AggregateFunction, Simple};
pub use as_of::AsOf;
pub use call_parts::{CallKind, CallParts, Percentile, SortedArgument};
pub use clock_value::{ClockValue, Pace};
pub use expr::{Comparison, Expr, Literal, Order};
pub use frame::{Exclusion, Frame, FrameBound, FrameUnit};
pub use graph::{Node, Plan};
pub use numbers::{Col, NodeId};
pub use op::{Join, JoinKind, Op, Source};
pub use positions::Positions;
pub use reach::{Reach, Side};
pub use recursion::{Derivations, Loop, LoopLimit};
pub use window::{Fold, FoldKind, Over, Ranking, SortKey, TopK, Window, WindowCall, WindowKind};
