//! Change capture: a trigger on each source fills its log, readers follow it, and what all have passed goes.

mod attributes;
mod buffer;
mod bulk;
mod change;
mod compact;
mod fills;
mod initial;
mod log;
#[allow(unsafe_code)]
pub mod raw;
mod read;
mod replay;
mod subscribe;
mod trigger;
mod trim;
mod watermark;
mod write;

pub use change::{LogPoint, Operation};
pub use fills::Fill;
pub use log::Log;
pub use read::{Backlog, TransactionId};
pub use replay::{PendingGap, ReplayedChange, Unread};
pub use subscribe::{forget_reader, is_ready_for, lock_to_forget, mention_virtual_columns, narrow_logs_of, subscribe};
pub use trigger::on_change;
pub use write::{flush, frontier_now, init, log_point_now, set_source_commit_time, source_commit_time};
