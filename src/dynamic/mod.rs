//! Dynamic tables.

mod define;
mod detach;
mod explain;
mod live;

pub use define::{Existing, NewDynamicTable, alter, create, existing, forget, refuse_cycle, resume, start, suspend};
pub use detach::{detach, record_committed, record_last_states};
pub use explain::{explain, explain_query};
pub use live::{create_live_view, live_changes};
