//! The columns of a log table. `docs/design/formats.md` says what a change to them needs.

use crate::frontier::{Era, Position};
use crate::pg::backend::spi::Value;
use crate::pg::backend::time::Timestamp;
use crate::pg::ffi::layout::Cell;
use crate::sql::{Sql, sql};
use pgrx::pg_sys;

/// The indexes of the two arrays, which follow the columns of the [`Header`].
pub const CHANGES: usize = 9;
pub const ROWS: usize = 10;

/// The columns of a log table, in the order in which they are read and written.
///
/// pg_repack follows writes with a row trigger, which a log's writers do not fire. pg_repack passes by a table whose
/// only key may be NULL, so the position is not declared as a primary key.
pub fn column_definitions(row_type: &Sql, key_name: &Sql) -> Sql {
    sql!(
        "era integer, xid xid8, ordinal bigint, committed_at timestamptz, commit_lsn bigint, caused_at timestamptz, \
         gap text, gap_column text, reader integer, changes bigint[] NOT NULL, rows {row_type}[] NOT NULL, \
         CONSTRAINT {key_name} UNIQUE (era, xid, ordinal)",
        row_type,
        key_name
    )
}

/// Whether an index of a log is a B-tree on the position that has an entry for every batch.
///
/// # Safety
/// The index is open.
pub unsafe fn is_position_index(index: pg_sys::Relation) -> bool {
    // SAFETY: an open index has its rows of `pg_class` and `pg_index`, and `indkey` has `indnatts` elements.
    unsafe {
        let form = &*(*index).rd_index;
        let columns = form.indkey.values.as_slice(form.indnatts as usize);
        form.indisvalid && form.indisunique && columns == [1, 2, 3] && (*(*index).rd_rel).relam == pg_sys::BTREE_AM_OID
    }
}

/// Which of the large values that a log keeps apart a row has left out. `large_values.rs` chooses the key.
///
/// In the column `changes`, a row's code is followed by two words for each such key. Only those words are negative.
#[derive(Clone, Copy, PartialEq)]
pub struct ValueKey {
    pub period: u32,
    pub toast_table: u32,
    pub id: u64,
}

impl ValueKey {
    pub(super) fn to_words(self) -> [i64; 2] {
        [!(self.group() as i64), !(self.id as i64)]
    }

    pub(super) fn from_words([group, id]: [i64; 2]) -> Self {
        Self { period: (!group >> 32) as u32, toast_table: !group as u32, id: !id as u64 }
    }

    fn group(self) -> u64 {
        u64::from(self.period) << 32 | u64::from(self.toast_table)
    }

    /// Where the value's note is, for the changes of this era. That is before every frontier.
    pub fn note(self, era: Era) -> Position {
        Position { era: Era::MIN + era, xid: self.group(), ordinal: 2 * self.id as i64 }
    }

    /// Where the value itself is.
    pub fn copy(self, era: Era) -> Position {
        Self::copy_after(self.note(era))
    }

    pub fn copy_after(note: Position) -> Position {
        Position { ordinal: note.ordinal + 1, ..note }
    }

    /// The era of the changes that a note is for. `None` for the position of a copy.
    pub fn era_of_note(position: Position) -> Option<Era> {
        if position.ordinal % 2 == 0 { Some(position.era - Era::MIN) } else { None }
    }
}

/// A transaction's commit. It is noted on the last batch in each log that the transaction wrote to.
#[derive(Clone, Copy)]
pub struct Commit {
    pub at: Timestamp,
    /// A WAL position, which rises in commit order for any one row of the source, within an era.
    pub lsn: i64,
    /// For a refresh: when the oldest of the changes that the refresh passes on was committed.
    pub caused_at: Option<Timestamp>,
}

/// Changes that the log does not hold: to one column, or to anything.
#[derive(Clone)]
pub struct Gap {
    pub reason: String,
    pub column: Option<String>,
}

/// All of a batch but its changes.
#[derive(Clone)]
pub struct Header {
    pub position: Position,
    pub commit: Option<Commit>,
    pub gap: Option<Gap>,
    /// The id of the one stream or history that the batch is for. `None` if it is for all readers.
    pub reader: Option<i32>,
}

impl Header {
    /// The first columns of a log's row.
    pub(super) fn to_cells(&self) -> [Cell; CHANGES] {
        let Self { position, commit, gap, reader } = self;
        [
            position.era.datum(),
            Some(position.xid.into()),
            position.ordinal.datum(),
            commit.map(|commit| commit.at).datum(),
            commit.map(|commit| commit.lsn).datum(),
            commit.and_then(|commit| commit.caused_at).datum(),
            gap.as_ref().and_then(|gap| gap.reason.datum()),
            gap.as_ref().and_then(|gap| gap.column.datum()),
            reader.datum(),
        ]
    }

    /// `None` for a row without a position.
    ///
    /// # Safety
    /// The cells are of a log's row.
    pub(super) unsafe fn from_cells(cells: &[Cell]) -> Option<Self> {
        let &[era, xid, ordinal, committed_at, commit_lsn, caused_at, gap, gap_column, reader] = cells.first_chunk()?;
        // SAFETY: each cell is read as the type that `column_definitions` gives it. An `xid8` is stored as a `bigint`
        // is.
        unsafe {
            let position = Position { era: Era::read(era)?, xid: i64::read(xid)? as u64, ordinal: i64::read(ordinal)? };
            let commit = match (Timestamp::read(committed_at), i64::read(commit_lsn)) {
                (Some(at), Some(lsn)) => Some(Commit { at, lsn, caused_at: Timestamp::read(caused_at) }),
                _ => None,
            };
            let gap = String::read(gap).map(|reason| Gap { reason, column: String::read(gap_column) });
            Some(Self { position, commit, gap, reader: i32::read(reader) })
        }
    }
}
