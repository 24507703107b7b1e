//! Event triggers. They see to it that no DDL changes a source's rows unnoticed, and clean up after drops.

mod alter;
mod drop;

pub use alter::after_alter;
pub use drop::{after_drop, before_drop, before_drop_extension};
