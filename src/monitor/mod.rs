//! What the monitoring views show and no catalog table holds.

mod activity;
mod freshness;
mod log_status;

pub use activity::{Activity, activity};
pub use freshness::data_timestamp;
pub use log_status::log_status;
