//! What a query needs of other servers. `docs/design/shards.md` has the whole design.
//!
//! Nothing here reaches a server. `placement` says where a source's rows are, from the catalog of the engine that
//! reaches them: `foreign` for postgres_fdw, and `distributed` for Citus. `splitter` gives that to `plan/split/`, and
//! `fragments` turns the result into the queries that the shards keep.

mod distributed;
mod foreign;
mod fragments;
mod placement;
mod splitter;

pub use fragments::{FragmentQuery, RemoteColumn, Sharded};
pub use placement::Placement;
pub use splitter::{NEEDS_ORDER, ShardUse, Splitter};
