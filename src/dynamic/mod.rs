//! Dynamic tables.

mod compile;
mod define;
mod explain;
mod freshness;
mod install;
mod live;
mod pipeline;
mod runtime;
mod scheduled;
mod step;
mod storage;

pub use compile::resolves;
pub use define::{Creation, alter, create, forget, resume, suspend};
pub use explain::{explain, explain_query};
pub use freshness::{data_timestamp, is_visible};
pub use live::{create_live_view, live_changes};
pub use pipeline::{refresh, verify};
pub use scheduled::{Verdict, has_work, release_laggards, run_scheduled};
