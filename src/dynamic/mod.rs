//! Dynamic tables.

mod compile;
mod conceal;
mod define;
mod detach;
mod explain;
mod freshness;
mod guard;
mod idle;
mod install;
mod keeper;
mod live;
mod pipeline;
mod review;
mod runtime;
mod scheduled;
mod step;
mod storage;

pub use compile::{Compiled, broken_by_names};
pub use conceal::concealing;
pub use define::{Creation, Existing, alter, create, existing, forget, refuse_cycle, resume, start, suspend};
pub use detach::detach;
pub use explain::{explain, explain_query};
pub use freshness::{data_timestamp, is_visible};
pub use guard::is_guarded;
pub use idle::Idle;
pub use install::{Prepared, start_afresh};
pub use keeper::{Keeper, register};
pub use live::{create_live_view, live_changes};
pub use pipeline::{refresh, verify};
pub use review::Renames;
pub use runtime::as_owner;
pub use scheduled::{Verdict, release_laggards, run_scheduled};
pub use step::Request;
pub use storage::create_result_store;
