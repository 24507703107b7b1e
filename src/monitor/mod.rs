//! What the monitoring views show and no catalog table holds. `docs/design/monitoring.md` explains the method.
//!
//! | Files | Job |
//! |---|---|
//! | `graph`, `followers` | which table reads which |
//! | `freshness`, `redefinition`, `lag_summary` | each table's lag: now, and over the last day |
//! | `lateness`, `processes` | why a table misses its lag |
//! | `activity`, `log_status`, `stream_status`, `disk_use` | a row of one view each |
//! | `profile` | the rows of `freshet.profile` |

mod activity;
mod disk_use;
mod followers;
mod freshness;
mod graph;
mod lag_summary;
mod lateness;
mod log_status;
mod processes;
mod profile;
mod redefinition;
mod stream_status;

pub use activity::{Activity, activity};
pub use disk_use::DiskUse;
pub use followers::Followers;
pub use freshness::data_timestamp;
pub use lag_summary::LagSummaries;
pub use lateness::late_tables;
pub use log_status::LogStatuses;
pub use profile::profile;
pub use stream_status::stream_status;
