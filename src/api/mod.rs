//! The functions that PostgreSQL calls. Each parses its arguments and calls one function of an earlier
//! layer. Their SQL declarations are in `sql/`.

mod aggregates;
mod arguments;
mod citus;
mod consumers;
mod dashboard;
mod dynamic_tables;
mod events;
mod expectations;
mod histories;
mod inspecting;
mod internals;
mod monitoring;
mod pipes;
mod profile;
mod raw;
mod scripts;
mod shards;
mod snapshots;
mod snowflake;
mod streams;
mod tasks;
mod translate;

pgrx::extension_sql_file!("../../sql/catalog.sql", name = "catalog", bootstrap);
pgrx::extension_sql_file!("../../sql/dynamic_tables.sql", name = "dynamic_tables");
pgrx::extension_sql_file!("../../sql/internals.sql", name = "internals");
pgrx::extension_sql_file!("../../sql/aggregates.sql", name = "aggregates");
pgrx::extension_sql_file!("../../sql/snowflake_syntax.sql", name = "snowflake_syntax");
pgrx::extension_sql_file!("../../sql/histories.sql", name = "histories");
pgrx::extension_sql_file!("../../sql/migrations.sql", name = "migrations");
pgrx::extension_sql_file!("../../sql/authors.sql", name = "authors");
pgrx::extension_sql_file!("../../sql/tasks.sql", name = "tasks", requires = ["internals", "authors"]);
pgrx::extension_sql_file!("../../sql/refresh_history.sql", name = "refresh_history", requires = ["tasks"]);
pgrx::extension_sql_file!("../../sql/streams.sql", name = "streams");
pgrx::extension_sql_file!("../../sql/dashboard.sql", name = "dashboard");
pgrx::extension_sql_file!("../../sql/shards.sql", name = "shards", requires = ["processes", "internals"]);
pgrx::extension_sql_file!("../../sql/citus.sql", name = "citus");
pgrx::extension_sql_file!("../../sql/snapshots.sql", name = "snapshots");
pgrx::extension_sql_file!("../../sql/compatibility.sql", name = "compatibility", requires = ["pipes", "streams"]);
pgrx::extension_sql_file!("../../sql/waking.sql", name = "waking", requires = ["streams"]);
pgrx::extension_sql_file!(
    "../../sql/scripts.sql",
    name = "scripts",
    requires = ["metrics", "refresh_history", "lineage"]
);
pgrx::extension_sql_file!("../../sql/guards.sql", name = "guards", finalize);
