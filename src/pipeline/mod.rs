//! The life of a dynamic table, a snapshot, a history or a dimension: creating, refreshing, altering and ending it.
//!
//! `dynamic/` and `scd/` know what each kind of table holds. This folder does what the kinds share: it takes the locks,
//! saves definitions, and refreshes a table together with those upstream of it. `kinds.rs` is where the kinds differ.

mod alter;
mod corrections;
mod create;
mod data_age;
mod detach;
mod expectations;
mod expressions;
mod hidden;
mod in_step;
mod kinds;
mod lag;
mod laggards;
mod locks;
mod prepare;
mod review;
mod run;
mod scheduled;
mod silent_shards;
mod statistics;
mod step;
mod upstream_ahead;

pub use alter::{alter, resume, suspend};
pub use corrections::{before_direct_write, correction_check};
pub use create::{create_dimension, create_dynamic_table, create_history, create_snapshot};
pub use detach::{detach, forget, record_last_states};
pub use expectations::{add_expectation, drop_expectation};
pub use expressions::{bind_expressions, expressions, follow_expressions};
pub use hidden::{create_hidden_table, refresh_alone, refresh_together, replace_hidden_query};
pub use in_step::is_in_step;
pub use laggards::release_laggards;
pub use review::{breakage, follow_names, follow_source, mark_broken, review};
pub use run::{refresh, verify};
pub use scheduled::{TableVerdict, record_silence, record_upstream_failure, run_scheduled};
pub use silent_shards::{SilentShard, find_silent_shard, servers_read_by};
pub use upstream_ahead::run_upstream_worker;
