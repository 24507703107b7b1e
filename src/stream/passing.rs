//! Finds the rows that passed through a deferrable key while another row kept it.
//!
//! Such a row came and went within one transaction, and the log has nothing on the row that stayed. A replay by key
//! would overwrite that row and then delete it, so a changelog leaves the passing row out.
//!
//! Example: the table has `(1, 'a')`. One transaction inserts `(1, 'b')` and deletes it again. The log has only these
//! two changes, which make a *visit* to the key 1. The table has a row with that key now, and the key has gained no
//! row since the visit. So that row was there during the visit, and the visit is left out.

use super::pending::PendingChanges;
use super::raw::probe;
use crate::capture::raw::row_id::RowId;
use crate::catalog::streams;
use crate::error::Result;
use crate::pg::backend::spi;
use std::collections::{HashMap, HashSet};

/// The transactions in which the rows of one key only came and went.
#[derive(Default)]
struct Visits {
    /// How many rows the key has gained, from the first visit on.
    gained: i64,
    /// The version of each such transaction, with what the key had gained by then.
    versions: Vec<(i64, i64)>,
}

pub struct Passing<'a> {
    pending: &'a PendingChanges<'a>,
    /// `None` unless the stream's key is a deferrable constraint.
    key: Option<&'a [String]>,
    visits: HashMap<RowId, Visits>,
}

impl<'a> Passing<'a> {
    pub fn new(pending: &'a PendingChanges<'a>) -> Result<Self> {
        // After a gap, the rows that the source has now say nothing of those that it had.
        let key = match &pending.stream.key {
            Some(key) if pending.end.is_none() && streams::is_deferrable_key(pending.unread.log.source, key)? => {
                Some(&key[..])
            }
            _ => None,
        };
        Ok(Self { pending, key, visits: HashMap::new() })
    }

    pub fn is_possible(&self) -> bool {
        self.key.is_some()
    }

    /// Notes a transaction in which rows only came and went. A key's transactions come in the order of their versions.
    pub fn note_visit(&mut self, id: RowId, version: i64) {
        let visits = self.visits.entry(id).or_default();
        visits.versions.push((version, visits.gained));
    }

    /// Notes how many rows a key gained in any other transaction.
    pub fn note_gain(&mut self, id: RowId, rows: i64) {
        if let Some(visits) = self.visits.get_mut(&id) {
            visits.gained += rows;
        }
    }

    /// The visits during which the key had a row, each as the key and the version.
    pub fn into_collisions(mut self) -> Result<HashSet<(RowId, i64)>> {
        let mut collisions = HashSet::new();
        let Some(key) = self.key else { return Ok(collisions) };
        if self.visits.is_empty() {
            return Ok(collisions);
        }
        let pending = self.pending;
        let owner = pending.stream.view.owner()?;
        let source = pending.unread.log.source;
        pending.replay(|_, row| {
            let id = pending.key.id_of(row);
            let Some(visits) = self.visits.remove(&id) else { return Ok(()) };
            let rows_now = spi::as_role(owner, || probe::count_with_key(source, key, pending.columns, row))?;
            for (version, gained_before) in visits.versions {
                let gained_since = visits.gained - gained_before;
                if rows_now > gained_since {
                    collisions.insert((id, version));
                }
            }
            Ok(())
        })?;
        Ok(collisions)
    }
}
