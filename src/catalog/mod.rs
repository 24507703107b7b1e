//! freshet's own tables as typed rows. Statements run as the extension's owner, on all that has committed.
//!
//! Most files are named after a table in `sql/`. `statements.rs` has the ways in which they all read and write, and
//! `system_catalogs.rs`, `constraints.rs`, `belongings.rs`, `foreign_servers.rs` and `scalar_types.rs` have the questions
//! for PostgreSQL's own tables.

pub mod authors;
pub mod belongings;
pub mod builder_options;
pub mod citus;
pub mod claims;
pub mod constraints;
pub mod definitions;
pub mod dependencies;
pub mod expectations;
pub mod foreign_servers;
pub mod formats;
pub mod fragments;
pub mod holders;
mod ids;
mod installation;
pub mod key_claims;
pub mod links;
pub mod logs;
pub mod named_locks;
pub mod omitted_rows;
pub mod operator_names;
mod option_pairs;
pub mod own_changes;
pub mod pages;
pub mod pipe_files;
pub mod pipes;
mod protection;
#[allow(unsafe_code)]
mod raw;
pub mod readers;
pub mod refreshes;
pub mod restore;
pub mod role_settings;
pub mod row_ids;
pub mod row_rules;
pub mod row_security;
pub mod scalar_types;
pub mod settings;
pub mod stalls;
mod statements;
pub mod streams;
pub mod system_catalogs;
pub mod tallies;
pub mod tasks;
pub mod version;
pub mod visibility;
pub mod wakers;
pub mod watermarks;

pub use ids::next_id;
pub use installation::{era, is_installed, is_internal, owner, table};
pub use protection::{check_corrections_of, guard_replicated_tables, make_private, refuse_writes_to};
pub use statements::{execute, query};
pub use system_catalogs::{any_is_rewritten_since, are_visible, tables_matching};
