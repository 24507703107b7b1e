//! Safe wrappers around PostgreSQL. All `unsafe` code, and all that differs between versions, is here.
//!
//! An error inside PostgreSQL unwinds as a panic up to [`transaction::attempt`] or the entry point.
//! Aborting the (sub)transaction then restores the user, the settings, the snapshot and SPI, and frees
//! memory and files. So the wrappers restore nothing while unwinding, and their `Drop`s do nothing then.

pub mod activity;
mod append;
pub mod batch;
pub mod by_key;
pub mod call;
mod canonical;
pub mod cast;
pub mod changes;
mod column;
pub mod commits;
mod compat;
pub mod ddl;
pub mod deadlock;
pub mod dialect;
pub mod dropped;
pub mod error;
pub mod executor;
pub mod extension;
pub mod hash;
pub mod held;
pub mod identity;
mod image;
pub mod invalidation;
pub mod json;
mod list;
mod load;
pub mod lock;
pub mod mailbox;
pub mod marker;
mod modify;
pub mod net;
pub mod notes;
pub mod output;
pub mod pairing;
mod partitions;
mod probe;
pub mod provenance;
pub mod query;
pub mod relation;
pub mod restate;
mod rights;
pub mod row_id;
pub mod rows;
pub mod script;
mod search;
pub mod session;
pub mod snapshot;
mod sort;
pub mod spi;
pub mod table;
pub mod text;
pub mod time;
pub mod timer;
pub mod transaction;
pub mod trigger;
mod unguarded;
pub mod wal;
pub mod widening;
pub mod worker;
pub mod workspace;
pub mod writer;

#[cfg(any(test, feature = "pg_test"))]
mod checks;
