//! The rows of a log table, read and written without SQL, so that a writer needs no rights on the table.
//!
//! Each row holds a *batch*: up to a page of one transaction's changes, as an array of typed rows. So a bulk write
//! costs the log one heap tuple and one index entry for each page, and not for each row.
//!
//! For example, transaction 750 updates one order. Its only batch has the position (era 1, xid 750, ordinal 1), the
//! time of the commit, two codes, and the order's row from before and after the update.

pub use super::append::{append, append_numbers};
pub use super::format::{Commit, Gap, Header, ValueKey, column_definitions};
pub use super::packed::Packed;
pub use super::projection::Projection;
pub use super::scan::{commit_of, find_now, scan};
pub use super::stored::Batch;
