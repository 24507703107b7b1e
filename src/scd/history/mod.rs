//! Histories: every committed state of a table's rows, read from the table's change log.
//!
//! A refresh may come long after the changes, and the source no longer has the states in between. The log has them,
//! with the time of each commit. So a refresh replays the log, commit by commit. It reads the source only where the log
//! falls short, as after the capture triggers were disabled.
//!
//! For example, the history has Boston as the open version of key 1. One transaction sets Reno and then Denver, and
//! commits at 10:00. Another deletes the row at 10:05. The next refresh ends Boston at 10:00, and adds Denver from 10:00
//! to 10:05. Reno was never committed, so it is in no version.
//!
//! | File | Its job |
//! |---|---|
//! | `define.rs`, `table.rs` | the arguments, and the table with its columns |
//! | `follow.rs`, `install.rs` | following DDL on the source, and subscribing to its log |
//! | `catch_up.rs` | one refresh, which calls `replay.rs` and perhaps `compare.rs` |
//! | `recorder.rs` | running the queries, and writing versions |
//! | `layout.rs`, `states.rs`, `repair.rs`, `versions.rs` | the queries from changes to states, and on to versions |

mod catch_up;
mod compare;
mod define;
mod follow;
mod install;
mod layout;
mod recorder;
mod repair;
mod replay;
mod states;
mod table;
mod versions;

pub use catch_up::{record_pending, refresh};
pub use define::{NewHistory, define};
pub use follow::{check_columns, follow_names, follow_source};
pub use install::install;
