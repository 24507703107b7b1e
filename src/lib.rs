//! freshet: dynamic tables for PostgreSQL. `docs/architecture.md` explains the design.
//!
//! Each layer uses only those that are declared before it.

#![deny(unsafe_code)]

mod error;

mod sql;

mod options;

mod frontier;

mod timing;

mod files;

mod totals;

mod plan;

mod physical;

mod delta;

#[allow(unsafe_code)]
mod pg;

mod profile;

#[allow(unsafe_code)]
mod rows;

mod catalog;

mod dialect;

mod query;

mod capture;

mod shards;

mod refresh;

mod dynamic;

mod inspect;

mod scd;

mod pipeline;

mod fragments;

mod stream;

mod task;

mod pipe;

mod script;

mod scheduler;

mod ddl;

mod monitor;

mod dashboard;

#[allow(unsafe_code)]
mod api;

#[cfg(test)]
mod layers;

pgrx::pg_module_magic!(name, version);

#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    pg::ffi::error::panics::init();
    catalog::settings::init();
    pg::relation::invalidation::init();
    capture::init();
    stream::init();
    scheduler::init();
    ddl::init();
}

/// What `cargo pgrx test` asks for.
#[cfg(test)]
pub mod pg_test {
    pub fn setup(_options: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        Vec::new()
    }
}
