//! Where the kinds of table differ. The caller of each function holds the table's refresh lock.
//!
//! The rows of a dynamic table or a dimension are those of a query, so `refresh/` does all the work. A snapshot or a
//! history keeps past rows, and has its own code in `scd/`.

use super::lag::Standing;
use super::statistics;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::named_locks;
use crate::catalog::refreshes::{self, Action, Ending, RefreshOutcome};
use crate::error::Result;
use crate::pg::backend::activity;
use crate::pg::backend::time::Timestamp;
use crate::profile;
use crate::query::OutputColumn;
use crate::refresh::{self, Compiled, ReadyTable, Renames, Request};
use crate::scd::{self, dimension, history, snapshot};

/// Makes `sql` fit the columns that the source has now, and saves it, before it is compiled.
pub fn follow_source(definition: &mut Definition) -> Result<()> {
    match definition.kind {
        TableKind::Query | TableKind::Dimension => Ok(()),
        TableKind::Snapshot => snapshot::follow_source(definition),
        TableKind::History => history::follow_source(definition),
    }
}

/// Carries renames that `sql` has followed over to the options. Gives the table's own columns to rename.
pub fn follow_names(definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>> {
    match definition.kind {
        TableKind::Query | TableKind::Dimension => Ok(Vec::new()),
        TableKind::Snapshot => snapshot::follow_names(definition, renames),
        TableKind::History => history::follow_names(definition, renames),
    }
}

/// Finds the table broken if its query, which has these columns, lacks one that an option names.
pub fn check_columns(definition: &Definition, columns: &[OutputColumn]) -> Result<()> {
    match definition.kind {
        TableKind::Query | TableKind::Dimension => Ok(()),
        TableKind::Snapshot => snapshot::check_columns(definition, columns),
        TableKind::History => history::check_columns(definition, columns),
    }
}

/// Makes the table's columns, state tables and subscriptions fit its query, at creation and before each rebuild.
pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    match definition.kind {
        TableKind::Query => refresh::install(definition, compiled),
        TableKind::Dimension => {
            dimension::check_key_types(definition, &compiled.analysis.columns)?;
            refresh::install(definition, compiled)
        }
        TableKind::Snapshot => snapshot::install(definition, compiled),
        TableKind::History => history::install(definition, compiled),
    }
}

/// Refreshes one table under the active snapshot. That moves its frontier, and records its progress and the outcome.
pub fn refresh(table: &mut ReadyTable, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let verb = if table.definition.progress.data_timestamp.is_some() { "refreshing" } else { "filling" };
    let _activity = named_locks::activity(table.definition.table).share_briefly();
    let _stage = activity::show(format_args!("{verb} {}", table.definition.table));
    let started_at = Timestamp::now();
    let standing = Standing::of(&table.definition);
    let (outcome, recording) = profile::measure(|| bring_up_to_date(table, request, data_timestamp))?;
    if outcome.action == Action::NoData {
        return Ok(outcome);
    }
    let complete_up_to = standing.before_refresh(table, request.starter, started_at, &outcome)?;
    let operators = table.compiled.operator_names();
    let profile = recording.finish(table.compiled.program.as_ref());
    let ending = Ending::Succeeded { outcome: &outcome, profile, operators };
    refreshes::record(table.definition.table, started_at, request.starter, complete_up_to, ending)?;
    Ok(outcome)
}

fn bring_up_to_date(table: &mut ReadyTable, request: Request, data_timestamp: Timestamp) -> Result<RefreshOutcome> {
    let outcome = match table.definition.kind {
        TableKind::Query => table.refresh_result(request, data_timestamp, None),
        TableKind::Dimension => {
            let definition = table.definition.clone();
            scd::with_room_for_long_keys(&definition, || table.refresh_result(request, data_timestamp, None))
        }
        TableKind::Snapshot => snapshot::refresh(table, request, data_timestamp),
        TableKind::History => history::refresh(table, data_timestamp),
    }?;
    if outcome.action != Action::NoData {
        statistics::analyze_outgrown(table)?;
    }
    Ok(outcome)
}
