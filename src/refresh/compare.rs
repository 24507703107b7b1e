//! Compares a table with its query, for `verify`.

use super::immutable::{self, ScreenOptions};
use super::ready::ReadyTable;
use super::runtime::{Destination, Input, with_runtime};
use super::storage;
use crate::delta::{self, Edit};
use crate::error::Result;
use crate::pg::backend::activity;
use crate::pg::backend::time::Timestamp;
use crate::sql::sql;

/// How a table differs from its query. Immutable rows do not count.
#[derive(Default)]
pub struct Mismatch {
    /// How many of the query's rows the table lacks.
    pub missing: i64,
    /// How many rows the table has besides.
    pub extra: i64,
}

pub fn compare(ready: &ReadyTable) -> Result<Mismatch> {
    let _stage = activity::show(format_args!("comparing {} with its query", ready.definition.table));
    let table = &ready.compiled.whole;
    with_runtime(ready, Input::Sources, Destination::Tables(ScreenOptions::default()), |runtime| {
        let (stored, wanted) = delta::both_sides(runtime, table, &ready.as_rows(&ready.definition.sql))?;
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
