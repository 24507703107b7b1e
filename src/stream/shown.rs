//! What reads in earlier transactions have shown, so that `advance_stream` acknowledges nothing beyond it.
//!
//! A session remembers its last read. A pool may send the call to a connection that has not read at all, so the
//! first read from each offset also leaves a note for other sessions. Later reads show all that it did.

use super::raw::notes;
use crate::frontier::Frontier;
use std::cell::RefCell;
use std::collections::BTreeMap;

struct LastRead {
    /// The offset that would acknowledge it. `None` if its snapshot was older than the stream.
    end: Option<Frontier>,
    /// Where this session has moved the offset since. That has been rolled back if the offset is not there.
    acknowledged_at: Option<Frontier>,
}

thread_local! {
    /// By the stream's id.
    static LAST_READS: RefCell<BTreeMap<i32, LastRead>> = RefCell::default();
}

/// The read that a call without one in its own transaction acknowledges.
pub enum EarlierRead {
    None,
    Own(Frontier),
    OfAnotherSession(Frontier),
    /// The session has read, and the offset is past all that it saw.
    Overtaken,
}

fn note_name(stream: i32) -> String {
    format!("read_{stream}")
}

/// The end of the first read from this offset. A note on another offset has been acknowledged.
fn noted_end(stream: i32, offset: &Frontier) -> Option<Frontier> {
    let note = notes::read(&note_name(stream))?;
    let (start, end) = note.split_once('\n')?;
    if start != offset.to_string() {
        return None;
    }
    end.parse().ok()
}

pub fn remember(stream: i32, end: Option<Frontier>) {
    LAST_READS.with_borrow_mut(|reads| reads.insert(stream, LastRead { end, acknowledged_at: None }));
}

pub fn tell_other_sessions(stream: i32, offset: &Frontier, end: &Frontier) {
    if end != offset && noted_end(stream, offset).is_none() {
        notes::write(&note_name(stream), &format!("{offset}\n{end}"));
    }
}

pub fn note_acknowledged(stream: i32, offset: &Frontier) {
    LAST_READS.with_borrow_mut(|reads| {
        if let Some(read) = reads.get_mut(&stream) {
            read.acknowledged_at = Some(offset.clone());
        }
    });
}

pub fn earlier_read(stream: i32, offset: &Frontier) -> EarlierRead {
    let own = LAST_READS.with_borrow(|reads| {
        let read = reads.get(&stream)?;
        let is_awaiting = read.acknowledged_at.as_ref() != Some(offset);
        is_awaiting.then(|| read.end.clone())
    });
    match own {
        Some(Some(end)) if end.includes(offset) => EarlierRead::Own(end),
        Some(_) => EarlierRead::Overtaken,
        None => noted_end(stream, offset).map_or(EarlierRead::None, EarlierRead::OfAnotherSession),
    }
}

pub fn forget(stream: i32) {
    notes::remove(&note_name(stream));
}
