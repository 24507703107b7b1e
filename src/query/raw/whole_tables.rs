//! Finds the ways of reading a table that a plan's scan does not have.

use super::statement::Statement;
use crate::pg::ffi::tree;
use crate::pg::relation::Relation;
use pgrx::pg_sys::{RTEKind, RangeTblEntry};

impl Statement {
    /// Whether neither `TABLESAMPLE` nor `ONLY` leaves any rows out.
    pub fn reads_whole_tables(&self) -> bool {
        // SAFETY: the query is valid, and its entries are only read.
        unsafe { tree::entries(self.as_ptr()) }.into_iter().all(|entry| is_whole(entry))
    }
}

fn is_whole(entry: &RangeTblEntry) -> bool {
    if entry.rtekind != RTEKind::RTE_RELATION {
        return true;
    }
    entry.tablesample.is_null() && (entry.inh || Relation::new(entry.relid.to_u32()).tree().len() == 1)
}
