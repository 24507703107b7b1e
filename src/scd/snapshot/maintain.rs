//! How a snapshot takes part in pipelines.

use super::rules::Rules;
use super::{renamed, run, source, table};
use crate::catalog::definitions::Definition;
use crate::catalog::refreshes::RefreshOutcome;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::transaction;
use crate::query::OutputColumn;
use crate::refresh::{self, Compiled, ReadyTable, Renames, Request};
use crate::scd;
use crate::scd::columns::{self, broken};

pub fn follow_source(definition: &mut Definition) -> Result<()> {
    let rules = Rules::of(&definition.options)?;
    match refresh::as_owner(definition, || source::reshaped(definition, &rules))? {
        Some(sql) => {
            definition.sql = sql;
            definition.save()
        }
        None => Ok(()),
    }
}

pub fn follow_names(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    let settings = definition.settings.clone();
    definition.table.owner()?.run(&settings, || renamed::follow(definition, renames))
}

pub fn check_columns(definition: &Definition, columns: &[OutputColumn]) -> Result<()> {
    let (table, rules) = (definition.table, Rules::of(&definition.options)?);
    let names: Vec<String> = source::columns(columns).into_iter().map(|column| column.name).collect();
    rules.refuse_clash(&names).map_err(|error| broken(table, error.to_string()))?;
    if let Some(lost) = rules.check_cols.iter().find(|name| !names.contains(name)) {
        return Err(broken(table, format!("its source has lost the column {lost}, which is in check_cols")));
    }
    let parse = || refresh::as_owner(definition, || rules.updated_at_in(&definition.sql));
    transaction::in_subtransaction(parse).map(drop).map_err(|error| refresh::broken_by_names(table, error))
}

pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let (table, rules) = (definition.table, Rules::of(&definition.options)?);
    refresh::start_afresh(definition, compiled)?;
    let source = source::stored_columns(refresh::create_result_store(definition, &compiled.analysis.columns)?);
    refresh::as_owner(definition, || {
        columns::widen(table, &[source, table::coarse_moments(table, &rules, &definition.sql)?].concat())
    })
}

pub fn refresh(prepared: &mut ReadyTable, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let definition = prepared.definition.clone();
    let run = || prepared.refresh_result(request, data_timestamp, Some(run::record));
    // The options name columns, which the source or the snapshot may have lost or retyped.
    scd::with_room_for_long_keys(&definition, run).map_err(|error| refresh::broken_by_names(definition.table, error))
}
