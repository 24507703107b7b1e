//! Moves offsets. An offset is a row that the consuming transaction updates, so it commits, rolls back and
//! survives a crash together with what that transaction wrote.

use super::raw::executor::{Execution, ExecutionStage};
use super::shown::{self, EarlierRead};
use super::state::Feed;
use super::{nested, pin};
use crate::catalog::streams::{self, Stream};
use crate::catalog::{self, named_locks, readers};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::ffi::error;
use crate::pg::relation::{Relation, Right};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};

pub fn on(stage: ExecutionStage, execution: &Execution) -> Result<()> {
    match stage {
        ExecutionStage::MarkedStarts => before(execution),
        ExecutionStage::WriteStarts => {
            nested::note_start(execution);
            Ok(())
        }
        ExecutionStage::RowsWritten => after(execution, nested::take_read_by(execution)),
        ExecutionStage::WriteEnds => after(execution, nested::take_read_by_triggers(execution)),
    }
}

/// A statement that reads streams is about to run. If it writes, it consumes them.
fn before(execution: &Execution) -> Result<()> {
    let streams: Vec<Stream> = execution.marks().into_iter().map(streams::with_id).collect::<Result<_>>()?;
    if !execution.writes() {
        return streams.iter().try_for_each(begin_read);
    }
    for stream in &streams {
        check_target(execution, stream)?;
        wait_for_turn(stream)?;
    }
    // With a snapshot from before the wait, a `MERGE` would insert the keys of the last consumer again.
    execution.renew_snapshot();
    streams.iter().try_for_each(|stream| pin::fix(stream).and_then(|()| acknowledge(stream)))
}

/// Fixes the stream's rows, and notes the read for whatever may come to acknowledge them.
fn begin_read(stream: &Stream) -> Result<()> {
    pin::fix(stream)?;
    nested::note_read(stream.id);
    pin::as_read(stream, |offset| {
        if stream.visible_offset()?.is_none() {
            shown::remember(stream.id, None);
            return Ok(());
        }
        let end = match transaction::xid_if_any() {
            Some(own) => offset.past_committed(catalog::era()?, own, snapshot::active()),
            None => Frontier::at(catalog::era()?, snapshot::active()),
        };
        if !transaction::in_recovery() && readers::frontier(stream.view)?.as_ref() == Some(offset) {
            shown::tell_other_sessions(stream.id, offset, &end);
        }
        shown::remember(stream.id, Some(end));
        Ok(())
    })
}

/// Consumes the streams that were read while a write ran. The rows have been used by now, so a consumer that got in
/// between makes the write fail.
fn after(execution: &Execution, mut ids: Vec<i32>) -> Result<()> {
    ids.sort_unstable();
    ids.dedup();
    for id in ids {
        let stream = match streams::with_id(id) {
            Err(Error::NoSuchStream(_)) => continue,
            found => found?,
        };
        if is_acknowledged(&stream)? {
            continue;
        }
        check_target(execution, &stream)?;
        wait_for_turn(&stream)?;
        snapshot::with(SnapshotKind::Statement, || acknowledge(&stream))?;
    }
    Ok(())
}

/// Whether this transaction has consumed the rows that it has fixed, or there are none.
fn is_acknowledged(stream: &Stream) -> Result<bool> {
    let Some(feed) = Feed::of(stream)? else { return Ok(true) };
    pin::as_read(stream, |from| {
        let is_moved = *from != feed.offset && past(from)? == feed.offset;
        Ok(is_moved || feed.unread(stream, from).is_empty()?)
    })
}

pub fn advance(view: Relation) -> Result<()> {
    check_right(&streams::get(view)?)?;
    view.lock(LockMode::AccessShare);
    let stream = streams::get(view)?;
    wait_for_turn(&stream)?;
    snapshot::with(SnapshotKind::Statement, || match pin::is_fixed(&stream) {
        true => acknowledge(&stream),
        false => acknowledge_earlier_read(&stream),
    })
}

fn acknowledge_earlier_read(stream: &Stream) -> Result<()> {
    let offset = Feed::of(stream)?.map(|feed| feed.offset);
    let read = offset.map_or(EarlierRead::None, |offset| shown::earlier_read(stream.id, &offset));
    let (end, explanation) = match read {
        EarlierRead::None => return acknowledge(stream),
        EarlierRead::Own(end) => (Some(end), None),
        EarlierRead::OfAnotherSession(end) => (Some(end), Some("another session's read")),
        EarlierRead::Overtaken => (None, Some("this session's last read")),
    };
    let feed = Feed::sound(stream)?;
    // A note that has outlived a crash can hold the ids of transactions that are yet to run.
    let latest = Frontier::at(catalog::era()?, snapshot::with(SnapshotKind::Latest, snapshot::active));
    let is_pending = |offset: &Frontier| {
        snapshot::with(SnapshotKind::Latest, || feed.unread(stream, offset).is_empty()).map(|is_empty| !is_empty)
    };
    if !is_pending(&feed.offset)? {
        shown::note_acknowledged(stream.id, &feed.offset);
        return feed.log.trim();
    }
    let end = end.map(|end| if latest.snapshot.includes(&end.snapshot) { end } else { latest });
    if let Some(end) = &end {
        move_offset(stream, &feed, end)?;
    }
    if let Some(read) = explanation
        && is_pending(end.as_ref().unwrap_or(&feed.offset))?
    {
        let message = format!("stream {} keeps the changes that came after {read}", stream.view);
        error::notice(message, "To skip them, read the stream and call advance_stream again.".into());
    }
    feed.log.trim()
}

fn check_target(execution: &Execution, stream: &Stream) -> Result<()> {
    if execution.is_whole_transaction() && execution.writes_temporary_table() {
        return Err(Error::ConsumedIntoTemporary(stream.view.to_string()));
    }
    Ok(())
}

/// Comes before any lock, so that only a consumer can make another wait.
fn check_right(stream: &Stream) -> Result<()> {
    transaction::check_writable("a statement that consumes a stream")?;
    match stream.view.owner()?.is_held() || stream.view.allows(Right::Delete) {
        true => Ok(()),
        false => Err(Error::StreamDenied {
            stream: stream.view.to_string(),
            needs: "A statement that reads a stream and writes consumes it, which needs ownership or DELETE on it.",
        }),
    }
}

/// Keeps other consumers out until this transaction ends.
fn wait_for_turn(stream: &Stream) -> Result<()> {
    check_right(stream)?;
    catalog::restore::refuse_during()?;
    named_locks::refresh(stream.view).take(LockMode::Exclusive);
    Ok(())
}

/// Moves the offset past the rows that a read would show. Writes nothing if there are none.
fn acknowledge(stream: &Stream) -> Result<()> {
    let feed = Feed::sound(stream)?;
    let moved = pin::as_read(stream, |from| match *from == feed.offset {
        true if feed.unread(stream, from).is_empty()? => Ok(None),
        true => past(from).map(Some),
        false if past(from)? == feed.offset => Ok(None),
        false => Err(Error::ConsumedSince(stream.view.to_string())),
    })?;
    if let Some(offset) = moved {
        move_offset(stream, &feed, &offset)?;
    }
    feed.log.trim()
}

/// Where this transaction leaves an offset by consuming what the active snapshot sees.
fn past(from: &Frontier) -> Result<Frontier> {
    Ok(from.past_committed(catalog::era()?, transaction::xid(), snapshot::active()))
}

fn move_offset(stream: &Stream, feed: &Feed, offset: &Frontier) -> Result<()> {
    readers::set_frontier(stream.view, Some(offset))?;
    shown::note_acknowledged(stream.id, offset);
    feed.log.remove_initial_rows(stream.id)?;
    stream.note_consumed()
}
