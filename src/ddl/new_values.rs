//! Logs the values that `ALTER TABLE` gives to a column without firing a trigger.
//!
//! The rows in a log have NULL for a column that came later. If the column got a default, a later change has that
//! value in its old row, and would not cancel the row that was logged before. So the step from NULL to the value is
//! logged as an update.
//!
//! Example: a stream has yet to deliver the insert of `(4)` when the source gains a column with the default 7. The
//! log gets an update from `(4, NULL)` to `(4, 7)`, for that stream alone. A later delete of `(4, 7)` cancels both.

use super::columns::Unlogged;
use super::raw::Command;
use super::{journal, subscribers};
use crate::capture::{Log, Unread};
use crate::catalog::streams::StreamMode;
use crate::catalog::{definitions, readers, system_catalogs};
use crate::error::Result;
use crate::pg::relation::Column;

/// For after `ALTER TABLE`, which has given the source new files if it `was_rewritten`.
pub fn log(command: &Command, log: Log, unlogged: Unlogged, was_rewritten: bool) -> Result<()> {
    let mut filled = filled_columns(command, log, unlogged.gained)?;
    if filled.is_empty() && unlogged.replaced.is_empty() {
        return Ok(());
    }
    let mut subscriptions = readers::subscriptions_to(log.id)?;
    subscriptions.retain(|subscription| subscription.needs_every_change);
    let mut backlogs = Vec::new();
    let mut histories = Vec::new();
    for subscription in &subscriptions {
        let reader = readers::address(subscription.reader)?;
        if definitions::exists(subscription.reader)? {
            histories.push(reader);
        }
        if let Some(frontier) = &subscription.frontier {
            backlogs.push(Unread { log, reader, frontier });
        }
    }

    if !unlogged.replaced.is_empty() {
        // The streams are stale. A history gets the new values as of this transaction.
        filled.extend(unlogged.replaced);
        return if histories.is_empty() { Ok(()) } else { log.log_filled(&filled) };
    }
    // A history of a large source works the values out when it is refreshed.
    log.note_filled(&histories, &filled)?;
    let mut wanting_all_rows = if log.has_small_source() { histories } else { Vec::new() };
    // A stream's consumer can add a constant default itself, but not values that were computed for each row.
    if was_rewritten {
        for stream in subscribers::streams_on(log)? {
            if stream.mode != StreamMode::AppendOnly {
                wanting_all_rows.push(stream.id);
            }
        }
    }
    log.log_filled_for(&backlogs, &wanting_all_rows, &filled)
}

/// The names of the new columns that may have values. The others are noted in the journal.
fn filled_columns(command: &Command, log: Log, gained: Vec<Column>) -> Result<Vec<String>> {
    let mut filled = Vec::new();
    for column in gained {
        // The command may have taken away the default that it filled the rows with.
        if command.sets_a_default() || !system_catalogs::was_born_null(log.source, &column.name)? {
            filled.push(column.name);
        } else {
            journal::edit_columns(log, |notes| notes.gained.push(column));
        }
    }
    Ok(filled)
}
