//! Analyzes the tables that a refresh writes, once they have outgrown their statistics.
//!
//! Autovacuum may be off, or late. The planner then takes a table that began empty to have 200 values in each column,
//! and scans it where it should search an index. A table is analyzed each time that it has doubled, so the work is in
//! proportion to the rows that were written.

use crate::catalog;
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::profile::{self, Work};
use crate::refresh::ReadyTable;
use crate::sql::sql;

pub fn analyze_outgrown(ready: &ReadyTable) -> Result<()> {
    let mut tables = Vec::new();
    if let Some(program) = &ready.compiled.program {
        for state in program.state_tables().chain(program.arrangements.values()) {
            tables.extend(Relation::find(&state.table));
        }
    }
    if !tables.contains(&ready.definition.table) {
        tables.push(ready.definition.table);
    }
    for table in tables {
        if table.has_outgrown_statistics(2) {
            profile::during(Work::Analyze, || analyze_unless_busy(table))?;
        }
    }
    Ok(())
}

/// Statistics are not worth a wait or a failed refresh. The next refresh tries again.
fn analyze_unless_busy(table: Relation) -> Result<()> {
    let analyze = || {
        if !table.try_lock(LockMode::ShareUpdateExclusive) {
            return Ok(());
        }
        let statement = sql!("ANALYZE {name}", name = table.name()?);
        identity::with_settings(&["lock_timeout=1ms"], || catalog::execute(&statement))
    };
    match transaction::try_or_none(analyze) {
        Err(error) if !error.is_about_locks() => Err(error),
        _ => Ok(()),
    }
}
