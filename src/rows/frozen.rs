//! Fills a table's new file with rows that it had before, as a rewrite does.
//!
//! The rows are frozen, so every snapshot sees them. They are no change, so no trigger fires and no publication has them.

use super::row_set::RowSet;
use crate::error::{Error, Result};
use crate::pg::backend::activity;
use crate::pg::ffi::compat;
use crate::pg::ffi::layout::Cells;
use crate::pg::relation::Relation;
use pgrx::pg_sys;
use smallvec::smallvec;

const OPTIONS: u32 = pg_sys::HEAP_INSERT_SKIP_FSM | pg_sys::HEAP_INSERT_FROZEN | pg_sys::HEAP_INSERT_NO_LOGICAL;

/// Each column gets the values of its name, or else NULL. Checks only `NOT NULL`, and makes no index entries.
///
/// The current subtransaction must have given the table its file. The rows then go with a rollback, and no other
/// transaction knows of them before the commit.
pub fn load(table: Relation, rows: &RowSet) -> Result<()> {
    assert!(table.is_lone_heap(), "frozen rows are loaded into what is no heap");
    // SAFETY: an open relation has a descriptor.
    let required = table.with(|heap| unsafe { compat::not_null_columns(heap.rd_att) });
    let given = rows.all_columns();
    let mut places = Vec::new();
    for column in table.columns() {
        let Some(source) = given.iter().find(|source| source.name == column.name) else { continue };
        if !source.has_base_type_of(&column) {
            return Err(Error::internal(format!("the copy of column {} has another type", column.name)));
        }
        places.push((source.index(), required.contains(&column.name), column));
    }

    let layout = table.layout();
    activity::expect_rows(rows.count());
    // SAFETY: the table is an open heap, and the types of the cells have been compared with those of its columns.
    table.with_pointer(|heap| unsafe {
        let state = pg_sys::GetBulkInsertState();
        let command = pg_sys::GetCurrentCommandId(true);
        let outcome = rows.for_each(|cells| {
            let mut row: Cells = smallvec![None; layout.width()];
            for (source, is_required, column) in &places {
                if *is_required && cells[*source].is_none() {
                    return Err(Error::NullInColumn { table: table.to_string(), column: column.name.clone() });
                }
                row[column.index()] = cells[*source];
            }
            pg_sys::heap_insert(heap, layout.form(row), command, OPTIONS as i32, state);
            activity::count_row();
            Ok(())
        });
        pg_sys::FreeBulkInsertState(state);
        outcome
    })
}
