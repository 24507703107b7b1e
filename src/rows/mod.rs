//! Rows without SQL: their images, sets of them, and reading and writing the tables that freshet keeps.

mod canonical;
pub mod consolidate;
pub mod hash;
pub mod image;
mod load;
mod modify;
pub mod pairing;
pub mod result_set;
pub mod row_set;
mod search;
pub mod sort;
pub mod table;
pub mod values;
pub mod workspace;
pub mod writer;
