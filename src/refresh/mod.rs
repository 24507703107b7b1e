//! Brings one table up to date with its query.

pub mod compile;
pub mod conceal;
pub mod freshness;
mod guard;
mod idle;
mod immutable;
pub mod install;
pub mod maintain;
pub mod reshape;
mod review;
mod row_keys;
mod runtime;
pub mod session;
pub mod storage;
pub mod table;
mod version_index;

pub use compile::{Compiled, broken_by_names};
pub use conceal::concealing;
pub use freshness::{data_timestamp, is_visible};
pub use guard::is_guarded;
pub use idle::Idle;
pub use install::{ReadyTable, start_afresh};
pub use maintain::{Maintainer, register};
pub use review::Renames;
pub use runtime::as_owner;
pub use storage::create_result_store;
pub use table::Request;
pub use version_index::{VersionIndex, with_room_for_long_keys};
