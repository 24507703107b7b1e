//! Changes a table's options, and suspends and resumes it.

use super::locks::{check_owner, lock};
use super::run::Pipeline;
use crate::catalog::definitions::Definition;
use crate::catalog::refreshes::Starter;
use crate::dynamic::{self, CatchUp};
use crate::error::{Error, Result};
use crate::options::{RefreshMode, TargetLag};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::refresh::refuse_if_keeps_history;

/// `None` keeps an option as it is. `Some(None)` clears `immutable_where`.
pub fn alter(
    table: Relation,
    target_lag: Option<TargetLag>,
    mode: Option<RefreshMode>,
    immutable_where: Option<Option<String>>,
) -> Result<()> {
    check_owner(table, "alter_dynamic_table")?;
    let mut definition = lock(table)?;
    let changes_refreshes = mode.is_some() || immutable_where.is_some();
    if changes_refreshes {
        refuse_if_keeps_history(&definition, "refresh_mode or immutable_where")?;
    }
    let mut catch_up = CatchUp::Unneeded;
    if let Some(condition) = immutable_where {
        catch_up = CatchUp::for_condition(&definition, &condition);
        definition = caught_up(definition, catch_up)?;
        definition.immutable_where = condition;
    }
    if let Some(target_lag) = target_lag {
        definition.target_lag = target_lag;
    }
    if let Some(mode) = mode {
        definition.requested_mode = mode;
    }
    if changes_refreshes { save_options(definition, catch_up) } else { definition.save() }
}

/// A new condition takes a rebuild, which skips the pending changes. So a table that has caught up for a new condition
/// is rebuilt at once, while none are pending.
pub fn save_options(definition: Definition, catch_up: CatchUp) -> Result<()> {
    let table = definition.table;
    dynamic::save_options(definition)?;
    if catch_up == CatchUp::Required {
        Pipeline::new(Starter::Call).refresh(table)?;
    }
    Ok(())
}

/// Refreshes a table that is about to be redefined, if that is needed. Gives its definition after the refresh.
pub fn caught_up(definition: Definition, catch_up: CatchUp) -> Result<Definition> {
    let table = definition.table;
    let is_current = match catch_up {
        CatchUp::Unneeded => return Ok(definition),
        CatchUp::Required => {
            Pipeline::new(Starter::Call).refresh(table)?;
            true
        }
        CatchUp::IfPossible => refresh_if_possible(table)?,
    };
    let mut definition = lock(table)?;
    if is_current {
        // A refresh that finds nothing to do leaves the clock as it was. The rows that have frozen since are final too.
        definition.progress.clock = Some(Timestamp::transaction_start());
    }
    Ok(definition)
}

/// Tells whether the refresh succeeded. Rows in doubt are an error, because a new query would hide the doubt.
fn refresh_if_possible(table: Relation) -> Result<bool> {
    let mut doubt = None;
    let outcome = transaction::try_or_none(|| {
        let refreshed = Pipeline::new(Starter::Call).refresh(table);
        if let Err(error @ Error::FrozenAtUnknownState { .. }) = &refreshed {
            doubt = Some(error.clone());
        }
        refreshed
    })?;
    match doubt {
        Some(error) => Err(error),
        None => Ok(outcome.is_some()),
    }
}

pub fn suspend(table: Relation) -> Result<()> {
    check_owner(table, "suspend")?;
    let mut definition = lock(table)?;
    definition.suspended = true;
    definition.save()
}

/// The scheduler tries a resumed table at once, even if its last refreshes failed.
pub fn resume(table: Relation) -> Result<()> {
    check_owner(table, "resume")?;
    let mut definition = lock(table)?;
    definition.suspended = false;
    definition.progress.failure_state.failures = 0;
    definition.progress.failure_state.retry_at = Some(Timestamp::now());
    definition.save()
}
