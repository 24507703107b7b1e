//! Writes a transaction's changes to the logs: whenever a page is full, before they are read, and at commit.

use super::buffer::Buffer;
use super::change::{self, Operation};
use crate::base::error::Result;
use crate::base::frontier::{Era, Frontier, Position};
use crate::catalog;
use crate::pg::batch::{self, Commit, Gap, Header, Packed};
use crate::pg::relation::Relation;
use crate::pg::snapshot;
use crate::pg::time::Timestamp;
use crate::pg::transaction::{self, Event};
use std::cell::RefCell;

/// What fits a page beside the other columns, so that a batch is not moved out of line.
pub const BATCH_BYTES: usize = 7900;

/// A log's table, the era to write in, and the reader to write for if that is only one.
#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    pub table: Relation,
    pub era: Era,
    pub reader: Option<i32>,
}

struct Outbox {
    target: Target,
    buffer: Buffer<(i64, Packed)>,
    bytes: usize,
}

#[derive(Default)]
struct Transaction {
    outboxes: Vec<Outbox>,
    /// Of the last batch, in any log. It does not go back when a subtransaction aborts.
    ordinal: i64,
    /// Of the last change.
    sequence: i64,
    caused_at: Option<Timestamp>,
    /// Once set, nothing would write a change that waited.
    commit: Option<Commit>,
}

thread_local! {
    static TRANSACTION: RefCell<Transaction> = RefCell::default();
}

pub fn size(row: &Packed) -> usize {
    row.size().next_multiple_of(8) + size_of::<i64>()
}

impl Transaction {
    fn outbox(&mut self, target: Target) -> usize {
        self.outboxes.iter().position(|outbox| outbox.target == target).unwrap_or_else(|| {
            self.outboxes.push(Outbox { target, buffer: Buffer::new(), bytes: 0 });
            self.outboxes.len() - 1
        })
    }

    fn write(&mut self, index: usize, gap: Option<Gap>) {
        let outbox = &mut self.outboxes[index];
        self.ordinal += 1;
        let position = Position { era: outbox.target.era, xid: transaction::xid(), ordinal: self.ordinal };
        let header = Header { position, commit: self.commit, gap, reader: outbox.target.reader };
        batch::append(outbox.target.table, &header, outbox.buffer.waiting());
        outbox.buffer.written(transaction::level());
        outbox.bytes = 0;
    }

    fn on(&mut self, event: Event) {
        match event {
            Event::Committing => {
                self.commit = Some(Commit {
                    at: Timestamp::now(),
                    lsn: transaction::wal_position() as i64,
                    caused_at: self.caused_at,
                });
                (0..self.outboxes.len()).for_each(|index| self.write(index, None));
            }
            Event::Ended => {
                self.outboxes.clear();
                *self = Self { outboxes: std::mem::take(&mut self.outboxes), ..Self::default() };
            }
            Event::LevelCommitted { level, parent } => {
                self.outboxes.iter_mut().for_each(|it| it.buffer.committed(level, parent))
            }
            Event::LevelAborted { level } => self.outboxes.iter_mut().for_each(|outbox| {
                outbox.buffer.aborted(level);
                outbox.bytes = outbox.buffer.waiting().map(|(_, row)| size(row)).sum();
            }),
        }
    }
}

pub fn init() {
    transaction::listen(|event| {
        // Only a backend that is exiting can end its transaction in the middle of a write.
        let _ = TRANSACTION.try_with(|state| state.try_borrow_mut().map(|mut state| state.on(event)));
    });
}

/// Logs one change: a row, or the two halves of an update. Tells whether it is the transaction's first.
pub fn append(target: Target, rows: impl IntoIterator<Item = (Operation, Packed)>) -> bool {
    TRANSACTION.with_borrow_mut(|state| {
        let index = state.outbox(target);
        state.sequence += 1;
        for (operation, row) in rows {
            if state.outboxes[index].bytes > 0 && state.outboxes[index].bytes + size(&row) > BATCH_BYTES {
                state.write(index, None);
            }
            let outbox = &mut state.outboxes[index];
            outbox.bytes += size(&row);
            outbox.buffer.push(transaction::level(), (change::encode(state.sequence, operation), row));
        }
        if state.commit.is_some() {
            state.write(index, None);
        }
        state.sequence == 1
    })
}

pub fn append_gap(target: Target, gap: Gap) {
    TRANSACTION.with_borrow_mut(|state| {
        let index = state.outbox(target);
        state.write(index, Some(gap));
    });
}

/// Writes all that waits, so that the next command can read it.
pub fn flush() {
    TRANSACTION.with_borrow_mut(|state| {
        for index in 0..state.outboxes.len() {
            if state.outboxes[index].bytes > 0 {
                state.write(index, None);
            }
        }
    });
}

/// Notes that this transaction passes on changes that were committed at that time.
pub fn backdate(caused_at: Timestamp) {
    TRANSACTION
        .with_borrow_mut(|state| state.caused_at = Some(state.caused_at.map_or(caused_at, |it| it.min(caused_at))));
}

/// The earliest time that [`backdate`] has been given in this transaction.
pub fn backdated_to() -> Option<Timestamp> {
    TRANSACTION.with_borrow(|state| state.caused_at)
}

/// The frontier of a reader that has read all that the active snapshot sees, this transaction's writes included.
pub fn frontier_now() -> Result<Frontier> {
    flush();
    let reader =
        Position { era: catalog::era()?, xid: transaction::xid(), ordinal: TRANSACTION.with_borrow(|it| it.ordinal) };
    Ok(Frontier { reader, snapshot: snapshot::active() })
}
