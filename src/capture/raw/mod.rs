//! The format of a log, and the code that reads and writes it without SQL.

mod append;
pub mod batch;
pub mod changes;
pub mod packer;
pub mod provenance;
pub mod row_id;
pub mod table_scan;
pub mod widening;
