//! What a shard does for its hubs. `docs/design/shards.md` has the whole design, and `shards/` is the other end.
//!
//! `answer` serves one request. `keeping` makes and drops the hidden tables that hold the fragments, and `query` fits a
//! fragment's query to the shard's own tables. `marks` finds the rows that the hub lacks, and `pages` holds a
//! large answer until Citus has fetched it.
//!
//! Everything runs as the role that the hub has connected as. That role gets no row that it could not select.

mod answer;
mod keeping;
mod marks;
mod pages;
mod query;

pub use answer::{answer, greet};
pub use pages::{keep_page, take_page};
