//! Compares a table with the rows of a query, value by value. `inspect/` decides what the difference means.

use super::immutable::{self, ScreenOptions};
use super::ready::ReadyTable;
use super::runtime::{Destination, Input, PgRuntime, with_runtime};
use crate::delta::{self, Edit, Rows};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::sql::{Sql, sql};

/// The rows have the columns of `Compiled::whole`.
pub struct Comparison {
    pub stored: Rows,
    pub wanted: Rows,
    /// The rows that the table lacks, with 1 as `w`, and those that it has besides, with −1. None is immutable.
    pub unequal: Rows,
}

/// Runs `steps` as a refresh of the table would be run.
pub fn in_scope<T>(ready: &ReadyTable, steps: impl FnOnce(&mut PgRuntime) -> Result<T>) -> Result<T> {
    with_runtime(ready, Input::Sources, Destination::Tables(ScreenOptions::default()), steps)
}

/// `query` gives the rows that the table should have, under the names of `Compiled::whole`.
pub fn with_query(ready: &ReadyTable, runtime: &mut PgRuntime, query: &Sql) -> Result<Comparison> {
    let table = &ready.compiled.whole;
    let (stored, wanted) = delta::both_sides(runtime, table, query)?;
    let queries = &mut runtime.queries;
    let mut unequal = queries.net_change("unequal", table, Edit::Replace { old: &stored, new: &wanted })?;
    if let Some(is_immutable) = is_immutable(ready) {
        unequal =
            queries.run("mutable", &sql!("SELECT * FROM {unequal} WHERE NOT {is_immutable}", unequal, is_immutable))?;
    }
    Ok(Comparison { stored, wanted, unequal })
}

/// The condition that a row with the columns of `Compiled::whole` is immutable now, if any row can be.
pub fn is_immutable(ready: &ReadyTable) -> Option<Sql> {
    Some(immutable::meets(ready.immutable_where()?, &ready.compiled.whole, &Timestamp::transaction_start().to_sql()))
}
