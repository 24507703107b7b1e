//! What DDL does to all the readers of one log.

use super::journal;
use crate::capture::Log;
use crate::catalog::definitions::{self, TableKind};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::streams::{self, Stream};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::{scd, stream};

fn readers_of(log: Log) -> Result<Vec<Relation>> {
    Ok(readers::subscriptions_to(log.id)?.iter().map(|subscription| subscription.reader).collect())
}

pub fn streams_on(log: Log) -> Result<Vec<Stream>> {
    streams::among(&readers_of(log)?)
}

pub fn has_snapshot(log: Log) -> Result<bool> {
    Ok(definitions::among(&readers_of(log)?)?.iter().any(|definition| definition.kind == TableKind::Snapshot))
}

/// Tells the readers that `applies` picks that the log is of no use to them from here on. A stream becomes stale,
/// and a table's next refresh is full. `what_happened` continues a sentence whose subject is the source.
pub fn outdate(log: Log, what_happened: &str, applies: impl Fn(&Subscription) -> bool) -> Result<()> {
    let reason = format!("{} {what_happened}", log.source.described());
    for subscription in readers::subscriptions_to(log.id)? {
        if !applies(&subscription) {
            continue;
        }
        match streams::among(&vec![subscription.reader])?.pop() {
            Some(stream) => stream::make_stale(&stream, &reason)?,
            None => readers::outdate(subscription.reader, log.id, &reason)?,
        }
    }
    Ok(())
}

/// Saves what `edit` does to the columns of each subscription.
pub fn edit_columns(log: Log, edit: impl Fn(&mut Subscription)) -> Result<()> {
    for mut subscription in readers::subscriptions_to(log.id)? {
        let before = subscription.columns.clone();
        edit(&mut subscription);
        if subscription.columns != before {
            readers::set_columns(subscription.reader, log.id, subscription.columns)?;
        }
    }
    Ok(())
}

/// Has the histories record their pending states while those can be read. The readers must be locked.
pub fn catch_up_histories(log: Log) -> Result<()> {
    // A history gets no column that this transaction has added, since the column may be there for a while only.
    let uncommitted_columns = journal::read(|journal| match journal.columns.get(&log.id) {
        Some(notes) => notes.gained.clone(),
        None => Vec::new(),
    });
    for subscription in readers::subscriptions_to(log.id)? {
        if !subscription.needs_every_change {
            continue;
        }
        let Some(history) = definitions::find(subscription.reader)? else { continue };
        let recorded = transaction::try_or_none(|| {
            scd::check_own_key(&history)?;
            scd::record_pending(&history, &subscription, &uncommitted_columns)
        })?;
        if recorded.is_none() {
            journal::edit_columns(log, |notes| notes.has_lagging_history = true);
        }
    }
    Ok(())
}
