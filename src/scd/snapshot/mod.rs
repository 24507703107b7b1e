//! Snapshots, which write what `dbt snapshot` writes.
//!
//! The engine keeps the source's rows in a store, as it would keep a dynamic table. A run takes the keys
//! of that store's change, and compares each one's row with its latest version.

mod define;
mod maintain;
mod renamed;
mod rules;
mod run;
mod source;
mod statements;
mod table;

pub use define::{NewSnapshot, adoptable, define};
pub use maintain::{check_columns, follow_names, follow_source, install, refresh};
pub use rules::{HardDeletes, Strategy};
