//! Tables, views and their parts, as PostgreSQL's catalogs describe them.

pub mod aftermath;
mod class;
mod column;
pub mod dropped;
pub mod extension;
pub mod invalidation;
mod partitions;
mod rights;
pub mod trigger;
pub mod types;

pub use class::*;
