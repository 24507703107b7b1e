//! Gets a table ready for a refresh: compiles its query, and installs the table anew if the stored state does not fit.

use super::kinds;
use super::review::follow_source;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::{self, dependencies, omitted_rows, readers, restore};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::refresh::{self, Compiled, ReadyTable, compile_as_typed, rebuild_reason};
use crate::{capture, scd};

const NEWLY_CAPTURED: &str = "not all that it reads now was captured";

/// The caller holds the table's refresh lock.
pub fn prepare(definition: Definition) -> Result<ReadyTable> {
    prepare_with(definition, Survey::Now)
}

/// When a table's shards are asked what they can do.
#[derive(Clone, Copy, PartialEq)]
pub enum Survey {
    Now,
    /// The caller asks them before the refresh, and gives that up if they say something new.
    ByCaller,
}

pub fn prepare_with(mut definition: Definition, survey: Survey) -> Result<ReadyTable> {
    let table = definition.table;
    if refresh::lacks_row_check(&definition) {
        catalog::check_corrections_of(table)?;
    }
    follow_source(&mut definition)?;
    let mut compiled = compile_as_typed(&mut definition)?;
    if survey == Survey::Now {
        compiled = refresh::surveyed(&definition, compiled)?;
    }
    if transaction::uses_transaction_snapshot() && readers::is_reshaped_since(table)? {
        return Err(Error::ReshapedSince(table.to_string()));
    }
    let mut subscriptions = readers::subscriptions_of(table)?;
    let reinstalled = rebuild_reason(&definition, &compiled, &subscriptions)?;
    let mut former_subscriptions = Vec::new();
    if reinstalled.is_some() {
        install(&definition, &compiled)?;
        if compiled.sharded().is_some() {
            // The copies are new tables.
            compiled = refresh::compile(&definition)?;
        }
        former_subscriptions = subscriptions;
        subscriptions = readers::subscriptions_of(table)?;
    }
    if reinstalled.is_some() || definition.compiled_info != compiled.info {
        definition.compiled_info = compiled.info.clone();
        definition.save()?;
    }
    if definition.progress.failure_state.broken {
        dependencies::set(table, compiled.sources())?;
    }
    Ok(ReadyTable {
        definition,
        compiled,
        subscriptions,
        reinstalled,
        former_subscriptions,
        pulled_along: Vec::new(),
        copy_changes: None,
    })
}

fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let table = definition.table;
    scd::check_own_key(definition)?;
    if !refresh::is_guarded(definition) {
        catalog::refuse_writes_to(table)?;
    }
    if !definition.has_immutable_rows() {
        omitted_rows::forget(table)?;
    }
    transaction::in_subtransaction(|| {
        kinds::check_columns(definition, &compiled.analysis.columns)?;
        kinds::install(definition, compiled)
    })
    .map_err(|error| broken_by_retyping(table, error))?;
    dependencies::set(table, compiled.sources())
}

/// PostgreSQL refuses to retype a column that a view, a rule or a trigger uses. That makes the table broken.
fn broken_by_retyping(table: Relation, error: Error) -> Error {
    if !matches!(error, Error::Postgres(_)) || error.sqlstate() != "0A000" {
        return error;
    }
    let report = error.report();
    let obstacle = report.detail.unwrap_or(report.message);
    Error::Broken {
        table: table.to_string(),
        cause: format!("a column has to follow its source's type, but: {obstacle}"),
    }
}

/// Starts to capture the table's sources, if that is needed, and tells whether it was. This is the only part of
/// [`prepare`] that can hold up writers, so the scheduler commits it first and rebuilds the table in a later
/// transaction. The caller holds the table's refresh lock.
pub fn start_capture(mut definition: Definition) -> Result<bool> {
    let table = definition.table;
    // Subscribing skips the pending changes, which a history must record.
    if definition.kind == TableKind::History {
        return Ok(false);
    }
    follow_source(&mut definition)?;
    let compiled = compile_as_typed(&mut definition)?;
    let Some(wanted) = &compiled.analysis.captured else { return Ok(false) };
    if wanted.is_empty() || capture::is_ready_for(table, wanted)? {
        return Ok(false);
    }
    let Some(mut reason) = rebuild_reason(&definition, &compiled, &readers::subscriptions_of(table)?)? else {
        return Ok(false);
    };
    let old_frontier = readers::frontier(table)?;
    capture::subscribe(table, wanted)?;
    if definition.immutable_where.is_some() && old_frontier.is_some() {
        // The pending commits can no longer be replayed, but they still show whether a row froze among them.
        readers::set_frontier(table, old_frontier.as_ref())?;
        reason = NEWLY_CAPTURED.into();
    }
    dependencies::set(table, compiled.sources())?;
    for subscription in readers::subscriptions_of(table)? {
        readers::outdate(table, subscription.log.id, &reason)?;
    }
    restore::refuse_during()?;
    Ok(true)
}
