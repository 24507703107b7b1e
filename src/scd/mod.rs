//! Slowly changing dimensions: three builders, and the functions that read what they build.

mod column_names;
mod expression;
mod source;
mod versions;

pub use column_names::ColumnNames;
