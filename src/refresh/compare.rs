//! Compares a table with its query, for `verify`.

use super::immutable::{self, ScreenOptions};
use super::ready::ReadyTable;
use super::runtime::{Destination, Input, PgRuntime, with_runtime};
use super::storage;
use crate::catalog::named_locks;
use crate::delta::{self, Edit};
use crate::error::Result;
use crate::pg::backend::activity;
use crate::pg::backend::time::Timestamp;
use crate::pg::transaction;
use crate::physical::Program;
use crate::plan::Op;
use crate::sql::{Sql, sql};

/// How a table differs from its query. Immutable rows do not count.
#[derive(Default, PartialEq)]
pub struct Mismatch {
    /// How many of the query's rows the table lacks.
    pub missing: i64,
    /// How many rows the table has besides.
    pub extra: i64,
}

pub fn compare(ready: &ReadyTable) -> Result<Mismatch> {
    let _activity = named_locks::activity(ready.definition.table).share_briefly();
    let _stage = activity::show(format_args!("comparing {} with its query", ready.definition.table));
    let mismatch = compare_with(ready, |_| Ok(ready.as_rows(&ready.definition.sql)))?;
    let Some(program) = &ready.compiled.program else { return Ok(mismatch) };
    if mismatch == Mismatch::default() || !adds_floats(program) {
        return Ok(mismatch);
    }

    // The query rounds a sum of floats after each row, and the table has the exact sum. No tolerance could allow for
    // that where the sum is subtracted, compared or ranked. So the program computes its rows again, exactly.
    let exact_rows = |runtime: &mut PgRuntime| delta::result_from_sources(program, runtime);
    match transaction::dry_run(|| compare_with(ready, exact_rows)) {
        // The table was then written straight from its query.
        Err(cause) if cause.is_about_data() => Ok(mismatch),
        outcome => outcome,
    }
}

fn adds_floats(program: &Program) -> bool {
    program.operators().any(|(id, _)| matches!(&program.plan[id].op, Op::Accumulate(running) if running.adds_floats()))
}

/// `wanted` gives a query for the rows that the table should have.
fn compare_with(ready: &ReadyTable, wanted: impl FnOnce(&mut PgRuntime) -> Result<Sql>) -> Result<Mismatch> {
    let table = &ready.compiled.whole;
    with_runtime(ready, Input::Sources, Destination::Tables(ScreenOptions::default()), |runtime| {
        let query = wanted(runtime)?;
        let (stored, wanted) = delta::both_sides(runtime, table, &query)?;
        let queries = &mut runtime.queries;
        let mut change = queries.net_change("unequal", table, Edit::Replace { old: &stored, new: &wanted })?;
        if let Some(condition) = ready.immutable_where() {
            let is_immutable = immutable::meets(condition, table, &Timestamp::transaction_start().to_sql());
            change = queries
                .run("mutable", &sql!("SELECT * FROM {change} WHERE NOT {is_immutable}", change, is_immutable))?;
        }
        let edit = Edit::Apply { change: queries.get(&change)?, old: None };
        let (missing, extra) = storage::open(&ready.definition, table)?.consolidate(edit)?.into_counts()?;
        Ok(Mismatch { missing, extra })
    })
}
