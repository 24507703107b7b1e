//! PostgreSQL made safe. Nothing here knows of logs, streams or plans.
//!
//! An error inside PostgreSQL unwinds as a panic up to [`transaction::in_subtransaction`] or the entry point. Aborting
//! the (sub)transaction then restores the user, the settings, the snapshot and SPI, and frees memory and files. So a
//! wrapper restores nothing while an error unwinds, unless it says otherwise. `docs/design/rows.md` has the rules for
//! `unsafe` code.

pub mod backend;
pub mod ffi;
pub mod relation;
pub mod transaction;
pub mod worker;
