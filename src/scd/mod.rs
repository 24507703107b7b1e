//! Slowly changing dimensions: three builders, and the functions that read what they build.

mod column_names;
mod columns;
pub mod dimension;
mod expression;
pub mod history;
mod inspect;
mod interference;
mod own_key;
#[allow(unsafe_code)]
mod raw;
mod scale;
pub mod snapshot;
mod source;
mod surrogate;
mod type2;
mod version_index;
mod versions;

pub use column_names::ColumnNames;
pub use dimension::Dimension;
pub use history::{History, record_pending};
pub use inspect::{as_of_query, check_history};
pub use own_key::check_own_key;
pub use surrogate::surrogate_key;
pub use version_index::with_room_for_long_keys;
