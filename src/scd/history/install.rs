//! Makes a history's columns and its subscription fit its source.
//!
//! A dynamic table may give up its place in a log and recompute. A history must not, because it would lose the states
//! that are still in the log. So it keeps its place if it can, and otherwise first records all that the log has.

use super::follow::refuse_unfollowable;
use super::replay::{pass_committed, replay};
use super::table;
use crate::capture::{self, Log};
use crate::catalog::definitions::Definition;
use crate::catalog::own_changes;
use crate::catalog::readers::{self, Subscription};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh::{self, Compiled};
use crate::scd::columns::broken;
use std::collections::{BTreeMap, BTreeSet};

/// The columns to capture, for each source.
type Wanted = BTreeMap<Relation, BTreeSet<String>>;

const UNCAPTURED_WRITES: &str = "its source was written while not all changes to it were captured";

pub fn install(definition: &Definition, compiled: &Compiled) -> Result<()> {
    let table = definition.table;
    let options = definition.options.history()?;
    let source = Relation::get(&options.source())?;
    refuse_unfollowable(source, &compiled.analysis).map_err(|error| broken(table, error.to_string()))?;
    refresh::as_owner(definition, || table::follow_columns(table, &options.type2, source, &[]))?;

    let wanted = compiled.analysis.captured.clone().unwrap_or_default();
    let subscriptions = readers::subscriptions_of(table)?;
    let sound = subscriptions.iter().find(|subscription| is_sound(subscription, &wanted));
    match sound {
        Some(subscription) if can_stay(subscription, &wanted) => {
            readers::subscribe(table, subscription.log.id, subscription.columns.clone())?;
        }
        _ => {
            // Subscribing moves the frontier to now, so all before it is recorded first.
            record_with_writers_locked_out(definition, &subscriptions)?;
            subscribe_anew(table, &wanted, sound)?;
        }
    }

    let log_lacks_own_writes = match sound {
        Some(subscription) => awaits_own_commit(subscription),
        None => definition.progress.data_timestamp.is_some() && own_changes::may_have_written(source)?,
    };
    if log_lacks_own_writes {
        compare_again(table)?;
    }
    Ok(())
}

/// Whether the subscription has a place in a log that captures all the wanted columns.
fn is_sound(subscription: &Subscription, wanted: &Wanted) -> bool {
    let log = Log::from(subscription.log);
    subscription.frontier.is_some() && wanted.get(&log.source).is_some_and(|columns| log.captures(columns))
}

/// Whether a sound subscription can stay as it is, so that the refresh needs no lock on the source. Above
/// `READ COMMITTED` it cannot, because the transaction's snapshot might not see the DDL.
fn can_stay(subscription: &Subscription, wanted: &Wanted) -> bool {
    let has_wanted_columns = wanted[&subscription.log.source].iter().eq(&subscription.columns);
    has_wanted_columns && !transaction::uses_transaction_snapshot()
}

fn record_with_writers_locked_out(definition: &Definition, subscriptions: &[Subscription]) -> Result<()> {
    capture::lock_out_writers(definition.table)?;
    for subscription in subscriptions {
        let log = Log::from(subscription.log);
        let has_source = !log.source.lock_tree(LockMode::ShareRowExclusive).is_empty();
        if has_source
            && log.table().is_ok()
            && let Some(frontier) = &subscription.frontier
        {
            snapshot::with(SnapshotKind::Latest, || replay(definition, subscription, frontier))?;
        }
    }
    Ok(())
}

/// If the old subscription was `sound`, its log has this transaction's own changes, and those stay unread.
fn subscribe_anew(table: Relation, wanted: &Wanted, sound: Option<&Subscription>) -> Result<()> {
    capture::subscribe(table, wanted)?;
    capture::need_every_change(table)?;
    if let Some(Subscription { frontier: Some(frontier), .. }) = sound {
        snapshot::with(SnapshotKind::Latest, || pass_committed(table, frontier))?;
    }
    Ok(())
}

/// Has the next refresh compare the source, for writes of this transaction that the log lacks.
fn compare_again(table: Relation) -> Result<()> {
    for subscription in readers::subscriptions_of(table)? {
        readers::outdate(table, subscription.log.id, UNCAPTURED_WRITES)?;
    }
    Ok(())
}

/// Whether this transaction has called [`compare_again`].
fn awaits_own_commit(subscription: &Subscription) -> bool {
    let placed_by = subscription.frontier.as_ref().map(|frontier| frontier.reader.xid);
    subscription.outdated.as_deref() == Some(UNCAPTURED_WRITES) && placed_by == transaction::xid_if_any()
}
