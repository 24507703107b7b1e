//! Reads what has been committed, without SQL.

pub mod commits;
