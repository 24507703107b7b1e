//! Decides which part of a change reaches a table that has `immutable_where`.
//!
//! A row must get every change up to the commit at which it comes to meet the condition, and none after it. The engine
//! gives only the net change of all pending commits. That is too little when a case is closed by one commit and purged
//! by the next: the net change says that the case is gone. So the net change is taken apart again where that matters.
//!
//! | File | Its part |
//! |---|---|
//! | `screen.rs` | The steps in their order. |
//! | `rule.rs` | The condition as SQL on the table's rows. |
//! | `pending.rs` | The pending commits, also those behind the tables upstream. |
//! | `lineage.rs`, `slicing.rs` | Which source rows can affect which of the table's rows. |
//! | `source.rs`, `replay.rs` | What each commit did to the rows that may have frozen. |
//! | `evidence.rs` | Whether a row froze and changed again in commits that cannot be replayed. |
//! | `arrivals.rs` | Whether a row that meets the condition is the last version of a mutable row, or a late insert. |

mod arrivals;
mod evidence;
mod lineage;
mod pending;
mod replay;
mod rule;
mod screen;
mod slicing;
mod source;

pub use pending::has_pending_commits;
pub use rule::meets;
pub use screen::{LogUse, ScreenOptions, screen};
