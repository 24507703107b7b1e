//! Change capture: a trigger on each source fills its log, readers follow the log, and trimming deletes what all
//! readers have passed. `docs/design/capture.md` explains the method.
//!
//! | Files | Job |
//! |---|---|
//! | `log`, `install`, `attributes`, `compact` | a log's table, its triggers and its row type |
//! | `trigger`, `write`, `buffer`, `change` | from a written row to a batch in the log |
//! | `large_values` | the large values that updates leave as they are |
//! | `bulk`, `fills`, `initial` | what DDL and new streams add to a log |
//! | `subscribe` | readers that come and go |
//! | `need`, `ahead`, `leftovers` | starting a capture, doing so in a worker, and ending it |
//! | `read`, `replay`, `oldest` | reading a log: as a net change, change by change, or only for its age |
//! | `own_writes` | reading this transaction's changes as if they had committed |
//! | `trim`, `watermark` | deleting what every reader has passed |
//! | `raw` | the format of a log |

mod ahead;
mod attributes;
mod buffer;
mod bulk;
mod change;
mod compact;
mod fills;
mod initial;
mod install;
mod large_values;
mod leftovers;
mod log;
mod need;
mod oldest;
mod own_writes;
#[allow(unsafe_code)]
pub mod raw;
mod read;
mod replay;
mod subscribe;
mod trigger;
mod trim;
mod watermark;
mod write;

pub use ahead::run_capture_worker;
pub use bulk::PartitionChange;
pub use change::{LogPoint, Operation};
pub use fills::Fill;
pub use leftovers::{hand_over_leftovers, look_for_leftovers, look_for_unread_logs, run_cleaner, tidy_before_commit};
pub use log::Log;
pub use own_writes::OwnWrites;
pub use read::{Backlog, TransactionId};
pub use replay::{PendingGap, ReplayedChange, Unread};
pub use subscribe::{
    forget_reader, forget_readers, is_ready_for, lock_out_writers, lock_to_forget, mention_virtual_columns,
    narrow_logs_of, need_every_change, subscribe,
};
pub use trigger::on_change;
pub use write::{flush, frontier_now, init, log_point_now, set_source_commit_time, source_commit_time, version_now};
