//! Keeps a large value apart from the rows of the updates that leave it as it is, so that it is not logged with each.
//!
//! The first such update in a *period* writes two batches: a *copy* of the value, and a *note* of the last transaction
//! that has used the copy. Later updates only replace the note. Trimming deletes both once the period is over and that
//! transaction's changes are gone. A value belongs to one row, whose updates commit one after another. So all readers
//! have then passed the earlier users too.
//!
//! Example: 750 and then 760 add a like to an essay. 750 writes the copy of its body, and the note `750`. 760 replaces
//! that note with `760`. All four logged rows have NULL for the body, and the key of the copy.
//!
//! A writer and a trimming both delete the note first, and neither waits. Whoever comes second gives way: the writer
//! logs the value within its rows, and the trimming leaves the copy.

use super::raw::batch::{self, Batch, Header, ValueKey};
use super::raw::packer::UnchangedValue;
use super::write::LogTarget;
use crate::frontier::{Era, Position, Xid};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// A value of fewer bytes costs less in both rows than a copy and a note do.
const SMALLEST_VALUE: usize = 1000;

const MICROSECONDS_IN_A_PERIOD: i64 = 600_000_000;

/// No server gives out this many OIDs in a period. So a key stands for one value, even after OIDs have wrapped around.
const MOST_OIDS_IN_A_PERIOD: u32 = 1 << 28;

fn current_period() -> u32 {
    (Timestamp::now().0.max(0) / MICROSECONDS_IN_A_PERIOD) as u32
}

fn header(position: Position) -> Header {
    Header { position, commit: None, gap: None, reader: None }
}

/// What a writer has found at the position of a note.
enum Note {
    /// This transaction has written it.
    Own,
    /// An earlier transaction had written it, and it is deleted now.
    Taken,
    /// It is being trimmed, or the copy has the value in an attribute that no longer holds the column.
    Unusable,
}

/// Makes sure that the log has a copy of the value for as long as it has this transaction's changes, and gives its key.
/// `None` if the value must be logged within its rows.
pub fn keep_apart(target: LogTarget, value: &UnchangedValue) -> Option<ValueKey> {
    let pointer = value.pointer;
    if pointer.size < SMALLEST_VALUE {
        return None;
    }
    let key = ValueKey { period: current_period(), toast_table: pointer.table, id: pointer.id.into() };
    let [row_type, attribute] = value.place();
    let own_note = [transaction::xid() as i64, row_type, attribute];
    match batch::find_now(target.table, key.note(target.era), |note| take(note, own_note)) {
        Some(Note::Own) => return Some(key),
        Some(Note::Taken) => {}
        Some(Note::Unusable) => return None,
        None if pointer.oids_until_reuse() < MOST_OIDS_IN_A_PERIOD => return None,
        None => batch::append(target.table, &header(key.copy(target.era)), [(0, value.as_row())].iter()),
    }
    batch::append_numbers(target.table, &header(key.note(target.era)), &own_note);
    Some(key)
}

/// A note's numbers are its transaction, and the place of the value in the copy.
fn take(note: &Batch, own_note: [i64; 3]) -> Note {
    let numbers: Vec<i64> = note.changes().collect();
    if numbers == own_note {
        Note::Own
    } else if numbers.get(1..) == Some(&own_note[1..]) && note.delete() {
        Note::Taken
    } else {
        Note::Unusable
    }
}

/// Where the notes and copies of earlier eras and periods are, the oldest first.
fn past_periods(era: Era) -> [RangeInclusive<Position>; 1] {
    let first_of = |period| ValueKey { period, toast_table: 0, id: 0 };
    [first_of(0).note(1)..=first_of(current_period()).note(era)]
}

/// Whether the log has a copy that no writer will use again.
pub fn has_expired(table: Relation, era: Era) -> bool {
    let mut found = false;
    batch::scan(table, &past_periods(era), |_| {
        found = true;
        false
    });
    found
}

/// Deletes the copies of past periods. It stops at the first that a change still needs, so that a reader's backlog
/// costs it nothing.
pub fn trim(table: Relation, era: Era) {
    let mut without_changes = BTreeSet::new();
    let mut unused_copy = None;
    batch::scan(table, &past_periods(era), |batch| {
        let position = batch.header.position;
        let Some(era_of_user) = ValueKey::era_of_note(position) else {
            if unused_copy == Some(position) {
                batch.delete();
            }
            return true;
        };
        let Some(last_user) = batch.changes().next() else { return false };
        let last_user = (era_of_user, last_user as Xid);
        if !without_changes.contains(&last_user) {
            // This transaction's changes may not have been written yet.
            let is_own = era_of_user == era && Some(last_user.1) == transaction::xid_if_any();
            if is_own || has_changes(table, last_user) {
                return false;
            }
            without_changes.insert(last_user);
        }
        if batch.delete() {
            unused_copy = Some(ValueKey::copy_after(position));
        }
        true
    });
}

/// Whether the log still has changes of this transaction.
fn has_changes(table: Relation, (era, xid): (Era, Xid)) -> bool {
    let mut found = false;
    batch::scan(table, &[Position { era, xid, ordinal: 0 }..=Position { era, xid, ordinal: i64::MAX }], |batch| {
        found = batch.has_changes();
        !found
    });
    found
}
