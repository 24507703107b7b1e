//! The format of a log, and the code that reads and writes it without SQL.
//!
//! - A log's rows: `format` describes them, `append` writes one, `scan` finds them, and `stored` reads one. `batch` has
//!   what the rest of capture uses of these.
//! - From a source's row to a logged one: `packer`, `packed`, `provenance`, and for whole tables `table_scan`.
//! - From a logged row to a reader's: `rows`, `projection`, and `widening` for columns whose types have changed.
//! - For streams and histories: `row_id` digests a key with `key_bytes`, and `changes` sorts by that digest.
//! - For histories and immutable rows: `by_commit` gives the net change of each commit.

mod append;
pub mod batch;
pub mod by_commit;
pub mod changes;
mod format;
mod key_bytes;
mod packed;
pub mod packer;
mod projection;
pub mod provenance;
pub mod row_id;
mod rows;
mod scan;
mod stored;
pub mod table_scan;
pub mod widening;
