//! Turning a dynamic table into a plain one.

use super::define::forget;
use crate::capture::{self, Log, Unread};
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::refreshes::Starter;
use crate::catalog::{self, readers};
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::pipeline::run::{check_owner, lock};
use crate::refresh::install::prepare;
use crate::refresh::storage;
use crate::refresh::table::Request;
use crate::sql::sql;

/// Its readers carry on, because they capture it as they would any table.
pub fn detach(table: Relation) -> Result<()> {
    check_owner(table, "detach")?;
    let definition = lock(table)?;
    if definition.kind == TableKind::History {
        record_last_states(table)?;
    }
    catalog::execute(&sql!("DROP TRIGGER IF EXISTS freshet_refuse_write ON {name}", name = table.name()?))?;
    storage::drop_key_indexes(&definition, table)?;
    forget(&definition)
}

/// For a history that is about to lose its log. Most states are recorded while writers go on, and the last ones
/// under the locks that taking the log away needs.
pub fn record_last_states(history: Relation) -> Result<()> {
    record_or_refuse(history)?;
    capture::lock_to_forget(history)?;
    record_or_refuse(history)
}

/// Refreshes a history, and no table upstream, with all that has been committed.
pub fn record_committed(history: Relation) -> Result<()> {
    let mut prepared = prepare(lock(history)?)?;
    let request = Request { starter: Starter::Call, rebuild: false };
    let data_timestamp = Timestamp::now();
    snapshot::with(SnapshotKind::Latest, || prepared.refresh(request, data_timestamp)).map(drop)
}

/// A history that cannot be refreshed, as when its source is gone, may end if it has nothing to lose.
fn record_or_refuse(history: Relation) -> Result<()> {
    let definition = lock(history)?;
    match transaction::in_subtransaction(|| record_committed(history)) {
        Err(error) if error.is_about_locks() || error.sqlstate().starts_with("57") => Err(error),
        Err(error) if has_unread_changes(&definition)? => {
            Err(Error::UnrecordedStates { table: history.to_string(), cause: error.to_string() })
        }
        _ => Ok(()),
    }
}

fn has_unread_changes(definition: &Definition) -> Result<bool> {
    for subscription in readers::subscriptions_of(definition.table)? {
        let log = Log::from(subscription.log);
        let Some(frontier) = subscription.frontier.as_ref().filter(|_| log.table().is_ok()) else { continue };
        let unread = Unread { log, reader: definition.id, frontier };
        if !snapshot::with(SnapshotKind::Latest, || unread.is_empty())? {
            return Ok(true);
        }
    }
    Ok(false)
}
