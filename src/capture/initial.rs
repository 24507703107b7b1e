//! The rows that a source had when a reader began, for that reader alone.
//!
//! They are batches of era 0, with the reader's id for a transaction's. Every frontier has passed that era,
//! so no other reader meets them, and trimming leaves them to their own.

use super::change::{self, Operation};
use super::log::Log;
use super::raw::batch::{self, Batch, Commit, Header, Packed};
use super::raw::packer::{LARGEST_ROW, Packer, TooLarge};
use super::write::{BATCH_BYTES, size};
use crate::catalog::system_catalogs;
use crate::error::{Error, Result};
use crate::frontier::Position;
use crate::pg::backend::activity;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::relation::Visibility;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use std::collections::BTreeSet;

fn position(reader: i32, ordinal: i64) -> Position {
    Position { era: 0, xid: reader as u64, ordinal }
}

impl Log {
    /// Copies the rows that the active snapshot sees.
    pub fn add_initial_rows(self, reader: i32) -> Result<()> {
        let _stage = activity::show(format_args!("copying the initial rows of {}", self.source));
        let (table, commit) = (self.table()?, Some(Commit { at: Timestamp::now(), lsn: 0, caused_at: None }));
        let write = |rows: Vec<(i64, Packed)>| {
            let Some(&(first, _)) = rows.first() else { return };
            let header = Header { position: position(reader, first), commit, gap: None, reader: Some(reader) };
            batch::append(table, &header, rows.iter());
        };
        let (mut rows, mut bytes, mut sequence) = (Vec::new(), 0, 0);
        // The rows of a partition that is being detached have yet to be logged as deleted.
        let tables = system_catalogs::detaching(&self.source.tree())?.into_iter().chain([self.source]);
        for part in tables.flat_map(Relation::leaves).collect::<BTreeSet<_>>() {
            let copied = Packer::new(part, self.row_type()?).pack_all(Visibility::BySnapshot, |row| {
                if bytes + size(&row) > BATCH_BYTES {
                    write(std::mem::take(&mut rows));
                    bytes = 0;
                }
                (bytes, sequence) = (bytes + size(&row), sequence + 1);
                rows.push((change::encode(sequence, Operation::Insert), row));
            });
            copied.map_err(|TooLarge| Error::RowTooLarge { table: part.to_string(), megabytes: LARGEST_ROW >> 20 })?;
        }
        write(rows);
        Ok(())
    }

    pub(super) fn initial_rows(self, reader: i32, visit: impl FnMut(&Batch) -> bool) -> Result<()> {
        batch::scan(self.table()?, &[position(reader, 0)..=position(reader, i64::MAX)], visit);
        Ok(())
    }

    pub fn remove_initial_rows(self, reader: i32) -> Result<()> {
        snapshot::with(SnapshotKind::Latest, || {
            self.initial_rows(reader, |batch| {
                batch.delete();
                true
            })
        })
    }
}
