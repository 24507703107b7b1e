//! One row's values, for code that cannot handle PostgreSQL's datums itself.

use crate::pg::ffi::layout::Cells;

/// Some columns of a logged row, which live as long as what they were read from.
pub struct Values(pub Cells);
