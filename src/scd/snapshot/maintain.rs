//! How a snapshot takes part in pipelines.

use super::{renamed, run, source, table};
use crate::catalog::definitions::Definition;
use crate::catalog::refreshes::RefreshOutcome;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::transaction;
use crate::query::OutputColumn;
use crate::refresh::{self, Compiled, ReadyTable, Renames, Request};
use crate::scd::columns::{self, broken};
use crate::scd::long_keys::with_room_for_long_keys;

/// Makes `sql` list the columns that a `*` in the source stands for now, and fit their types.
pub fn follow_source(definition: &mut Definition) -> Result<()> {
    let Some(sql) = refresh::as_owner(definition, || source::with_new_columns(definition))? else { return Ok(()) };
    definition.sql = sql;
    definition.save()
}

/// Gives the source's text and the options their new names. The result has the snapshot's own columns to rename.
pub fn follow_names(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    let settings = definition.settings.clone();
    definition.table.owner()?.run(&settings, || renamed::follow(definition, renames))
}

/// Finds the snapshot broken if the source's columns do not fit its options.
pub fn check_columns(definition: &Definition, columns: &[OutputColumn]) -> Result<()> {
    let table = definition.table;
    let options = definition.options.snapshot()?;
    let names: Vec<String> = source::columns(columns).into_iter().map(|column| column.name).collect();
    source::refuse_clash(options, &names).map_err(|error| broken(table, error.to_string()))?;
    if let Some(lost) = options.check_cols.iter().find(|name| !names.contains(name)) {
        return Err(broken(table, format!("its source has lost the column {lost}, which is in check_cols")));
    }
    let resolve_updated_at =
        || refresh::as_owner(definition, || source::column_for(&options.updated_at, &definition.sql));
    transaction::in_subtransaction(resolve_updated_at).map_err(|error| refresh::broken_by_names(table, error))?;
    Ok(())
}

/// Gives the snapshot an empty store, and widens its columns so that they hold the source's values.
pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let table = definition.table;
    let options = definition.options.snapshot()?;
    refresh::start_afresh(definition, compiled)?;
    let store = refresh::create_result_store(definition, &compiled.analysis.columns)?;
    refresh::as_owner(definition, || {
        let mut wanted = source::stored_columns(store);
        wanted.extend(table::coarse_moments(table, options, &definition.sql)?);
        columns::widen(table, &wanted)
    })
}

/// Brings the store up to date, and makes a run.
pub fn refresh(ready: &mut ReadyTable, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let definition = ready.definition.clone();
    let run = || ready.refresh_result(request, data_timestamp, Some(run::record));
    // The options name columns, which the source or the snapshot may have lost or retyped.
    with_room_for_long_keys(&definition, run).map_err(|error| refresh::broken_by_names(definition.table, error))
}
