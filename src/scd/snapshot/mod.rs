//! Snapshots, which write what `dbt snapshot` writes.
//!
//! dbt compares the whole source with the whole snapshot at each run. Here the engine keeps the source's rows in a
//! store, as it would keep a dynamic table. A run takes the keys of that store's change, and compares only their rows
//! with their latest versions.
//!
//! For example, one of a million members changes from `basic` to `family`. The store's change has that one key. The run
//! closes the key's open version, and adds a version with `family`.
//!
//! | File | Its job |
//! |---|---|
//! | `define.rs`, `arguments.rs`, `table.rs` | creating, adopting and replacing, and the table |
//! | `source.rs` | the query that the engine keeps |
//! | `maintain.rs`, `renamed.rs`, `source_text.rs` | the steps of a pipeline, and following renames |
//! | `run.rs` | one run |
//! | `layout.rs`, `steps.rs`, `starts.rs`, `writes.rs`, `bounds.rs` | the SQL of a run |

mod arguments;
mod bounds;
mod define;
mod layout;
mod maintain;
mod renamed;
mod run;
mod source;
mod source_text;
mod starts;
mod steps;
mod table;
mod writes;

pub use crate::catalog::builder_options::{HardDeletes, Strategy};
pub use arguments::NewSnapshot;
pub use define::{adoptable, define};
pub use maintain::{check_columns, follow_names, follow_source, install, refresh};
