//! A transaction's first read of a stream fixes the rows that it sees: those between the offset and a snapshot.
//!
//! A pin outlives the savepoint that made it, because the client has seen the rows. Holding the snapshot
//! keeps them readable once a consumer, this one or another, has trimmed them from the log.

use crate::catalog::readers;
use crate::catalog::streams::Stream;
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::transaction::held_snapshot::HeldSnapshot;
use crate::pg::transaction::{self, TransactionEvent};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone)]
struct Pin {
    offset: Frontier,
    snapshot: HeldSnapshot,
}

thread_local! {
    /// By the stream's id.
    static PINS: RefCell<BTreeMap<i32, Pin>> = RefCell::default();
}

pub fn init() {
    transaction::listen(|event| {
        let take = || PINS.try_with(RefCell::take).unwrap_or_default();
        match event {
            TransactionEvent::Committing => {
                for pin in take().into_values() {
                    pin.snapshot.release();
                }
            }
            // An abort has released the snapshots.
            TransactionEvent::Ended => drop(take()),
            TransactionEvent::LevelCommitted { .. } | TransactionEvent::LevelAborted { .. } => {}
        }
    });
}

fn find(stream: &Stream) -> Option<Pin> {
    PINS.with_borrow(|pins| pins.get(&stream.id).cloned())
}

pub fn is_fixed(stream: &Stream) -> bool {
    find(stream).is_some()
}

/// The offset as the active snapshot sees it. A stream that is newer than the snapshot has passed all that the
/// snapshot sees, so its latest offset will do.
fn visible_offset(stream: &Stream) -> Result<Frontier> {
    match stream.visible_offset()? {
        Some(offset) => Ok(offset),
        None => readers::frontier(stream.view)?.ok_or(Error::NoSuchStream(stream.id)),
    }
}

/// Fixes the rows by the active snapshot, unless they are fixed.
pub fn fix(stream: &Stream) -> Result<()> {
    if find(stream).is_none() {
        let pin = Pin { offset: visible_offset(stream)?, snapshot: HeldSnapshot::take() };
        PINS.with_borrow_mut(|pins| pins.insert(stream.id, pin));
    }
    Ok(())
}

/// Gives `work` the offset that a read would start from, under the snapshot that it would have.
pub fn as_read<T>(stream: &Stream, work: impl FnOnce(&Frontier) -> Result<T>) -> Result<T> {
    match find(stream) {
        Some(pin) => pin.snapshot.run(|| work(&pin.offset)),
        None => work(&visible_offset(stream)?),
    }
}
