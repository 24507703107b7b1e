//! Reads and writes the catalog without SQL.

pub mod by_key;
pub mod committed;
