//! Histories: every committed state of a table's rows, read from its change log.

mod define;
mod maintain;
mod queries;
mod record;
mod repair;
mod shape;

pub use define::{History, define};
pub use maintain::{check_columns, follow_names, follow_source, install, record_pending, refresh};
