//! Finds the rows that passed through a deferrable key while another row kept it.
//!
//! Such a row came and went within one transaction, and the log has nothing on the row that stayed. A replay by key
//! would overwrite that row and then delete it, so a changelog leaves the passing one out.

use crate::capture::Unread;
use crate::capture::raw::row_id::{Key, RowId};
use crate::catalog::streams::{self, Stream};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::relation::Column;
use std::collections::{HashMap, HashSet};

#[derive(Default)]
struct Visits {
    /// How many rows the key has gained, from the first visit on.
    gained: i64,
    /// The version of each transaction in which rows only came and went, with what the key had gained by then.
    versions: Vec<(i64, i64)>,
}

pub struct Passing<'a> {
    stream: &'a Stream,
    /// `None` unless the stream's key is a deferrable constraint.
    key: Option<&'a [String]>,
    visits: HashMap<RowId, Visits>,
}

impl<'a> Passing<'a> {
    pub fn new(stream: &'a Stream, unread: &Unread) -> Result<Self> {
        let key = match &stream.key {
            Some(key) if streams::is_deferrable_key(unread.log.source, key)? => Some(&key[..]),
            _ => None,
        };
        Ok(Self { stream, key, visits: HashMap::new() })
    }

    pub fn is_possible(&self) -> bool {
        self.key.is_some()
    }

    /// Notes that rows only came and went. Each key's transactions come in the order of their versions.
    pub fn note_visit(&mut self, id: RowId, version: i64) {
        let visits = self.visits.entry(id).or_default();
        visits.versions.push((version, visits.gained));
    }

    /// For any other transaction.
    pub fn note_gain(&mut self, id: RowId, rows: i64) {
        if let Some(visits) = self.visits.get_mut(&id) {
            visits.gained += rows;
        }
    }

    /// The visits to a key that had a row then. That follows from the rows that it has now, and has gained since.
    pub fn into_collisions(mut self, unread: &Unread, columns: &[Column], ids: &Key) -> Result<HashSet<(RowId, i64)>> {
        let mut found = HashSet::new();
        let Some(key) = self.key.filter(|_| !self.visits.is_empty()) else { return Ok(found) };
        let owner = self.stream.view.owner()?;
        unread.replay(columns, |_, _, row| {
            let id = ids.id_of(row);
            let Some(visits) = self.visits.remove(&id) else { return Ok(()) };
            let rows_now = spi::as_role(owner, || unread.log.source.count_with_key(key, columns, row))?;
            for (version, gained_before) in visits.versions {
                if rows_now > visits.gained - gained_before {
                    found.insert((id, version));
                }
            }
            Ok(())
        })?;
        Ok(found)
    }
}
