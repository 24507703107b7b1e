//! Looks into a table: is it right, what would an edit change, and which rows make it fail?
//! `docs/design/inspecting.md` explains the methods.
//!
//! | Question | Files |
//! |---|---|
//! | Does the table equal its query? | `verify.rs`, and `answers/` if the query has several valid answers |
//! | In which rows does it differ, from that query or another? | `diff.rs` |
//! | Which rows make its refresh fail? | `failing/` |
//! | Who may ask, and where are the rows kept meanwhile? | `access.rs`, `desk.rs` |

mod access;
mod answers;
mod desk;
mod diff;
mod failing;
mod verify;

pub use diff::diff;
pub use failing::failing_rows;
pub use verify::{Mismatch, compare};
