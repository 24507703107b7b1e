//! Whether a stream has rows, and whether its log still holds all that it should show.
//!
//! A stream is *stale* once its log has a gap, or once DDL has changed its source in a way that its view cannot
//! follow. The changes from before the first gap are sound. So a stale stream still shows those, and raises its error
//! only when they have been consumed.
//!
//! Example: row 2 is inserted, the triggers are disabled and enabled, and row 3 is inserted. The stream shows row 2.
//! After that row has been consumed, each read fails until the stream is replaced.

use super::pin;
use crate::capture::raw::changes::Marks;
use crate::capture::{Log, Operation, PendingGap, Unread};
use crate::catalog::citus;
use crate::catalog::streams::{self, Stream, StreamMode};
use crate::catalog::{self, readers, visibility};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Persistence, Relation, RelationKind};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query::NEEDS_ORDER;

const DROPPED: &str = "its source was dropped";

/// What a stream follows.
pub struct Feed {
    pub log: Log,
    pub columns: Vec<String>,
    /// The offset as last committed, or as this transaction has moved it.
    pub offset: Frontier,
    /// Why the stream has stopped following its source.
    pub outdated: Option<String>,
    /// The gap before which a stale stream has changes to show. Only [`Feed::readable`] looks for it.
    pub end: Option<PendingGap>,
}

impl Feed {
    /// `None` once the source is gone.
    pub fn of(stream: &Stream) -> Result<Option<Self>> {
        let Some(subscription) = readers::subscriptions_of(stream.view)?.pop() else { return Ok(None) };
        let Some(offset) = subscription.frontier else { return Ok(None) };
        let log = subscription.log.into();
        Ok(Some(Self { log, columns: subscription.columns, offset, outdated: subscription.outdated, end: None }))
    }

    /// Refuses a stale stream, and keeps DDL off the source until the transaction ends.
    pub fn sound(stream: &Stream) -> Result<Self> {
        let stale = |cause| Error::Stale { stream: stream.view.to_string(), cause };
        let Some(feed) = Self::of(stream)? else { return Err(stale(DROPPED.into())) };
        let is_captured = feed.log.captures(&feed.columns);
        if let Some(cause) = feed.status()?.stale_because {
            return Err(stale(cause));
        }
        if !is_captured {
            return Err(stale(format!("not all changes to {} are captured", feed.log.source.described())));
        }
        refuse_blocked(stream)?;
        Ok(feed)
    }

    /// As [`Self::sound`], but a stale stream passes while a read would find changes before its first gap.
    pub fn readable(stream: &Stream) -> Result<Self> {
        let stale = match Self::sound(stream) {
            Err(stale @ Error::Stale { .. }) if stream.blocked.is_none() => stale,
            other => return other,
        };
        let Some(feed) = Self::of(stream)? else { return Err(stale) };
        match pin::as_read(stream, |offset| feed.gap_after_changes(stream, offset))? {
            Some(gap) => Ok(Self { end: Some(gap), ..feed }),
            None => Err(stale),
        }
    }

    /// The first gap from the offset on, if the active snapshot sees changes before it and the log has them whole.
    pub fn gap_after_changes(&self, stream: &Stream, offset: &Frontier) -> Result<Option<PendingGap>> {
        if self.log.table().is_err() || !self.log.source.exists() {
            return Ok(None);
        }
        let unread = self.unread(stream, offset);
        // The active snapshot may be older than the gap. It may also see a gap that has been trimmed since.
        let mut gaps = unread.gaps(&self.columns)?;
        if gaps.is_empty() {
            gaps = snapshot::with(SnapshotKind::Latest, || unread.gaps(&self.columns))?;
        }
        // Without its own gap, nothing tells since when the stream is outdated. 0.1.0 wrote no such gap.
        if let Some(reason) = &self.outdated
            && !gaps.iter().any(|pending| pending.gap.reason == *reason)
        {
            return Ok(None);
        }
        let mut emptied_columns = gaps.iter().filter_map(|pending| pending.gap.column.as_ref());
        if emptied_columns.any(|column| stream.columns.contains(column)) {
            return Ok(None);
        }
        match gaps.into_iter().next() {
            Some(first) if unread.has_changes_before(&first)? => Ok(Some(first)),
            _ => Ok(None),
        }
    }

    /// DDL is not undone for an older snapshot, so a gap counts from the moment that it is committed.
    fn status(&self) -> Result<Status> {
        let read_backlog = || snapshot::with(SnapshotKind::Latest, || self.log.backlog(&self.offset, &self.columns));
        let Some(backlog) = self.log.read_if_exists(read_backlog)? else { return Ok(Status::dropped()) };
        if !self.log.source.exists() {
            return Ok(Status::dropped());
        }
        let mut stale_because = self.outdated.clone().or(backlog.gap);
        if stale_because.is_none() {
            stale_because = hidden_changes(self.log.source).map(|(why, _)| why);
        }
        Ok(Status { stale_because, pending_since: backlog.since, pending_changes: Some(backlog.changes as i64) })
    }

    /// False only if a read from this offset shows no row. Costs the same for any backlog.
    pub fn may_have_rows(&self, stream: &Stream, offset: &Frontier) -> Result<bool> {
        self.unread(stream, offset).may_have(&self.columns, |operation, marks| may_show(stream.mode, operation, marks))
    }

    /// The source's columns that the stream follows.
    pub fn followed(&self) -> Vec<Column> {
        let mut columns = self.log.source.columns();
        columns.retain(|column| self.columns.contains(&column.name));
        columns
    }

    pub fn unread<'a>(&self, stream: &Stream, offset: &'a Frontier) -> Unread<'a> {
        Unread { log: self.log, reader: stream.id, frontier: offset }
    }
}

/// Makes a stream stale from this point of its log on. The first reason stays.
pub fn make_stale(stream: &Stream, reason: &str) -> Result<()> {
    match Feed::of(stream)? {
        Some(feed) if feed.outdated.is_none() => {
            feed.log.mark_gap_for(stream.id, reason);
            readers::outdate(stream.view, feed.log.id, reason)
        }
        _ => Ok(()),
    }
}

/// Why the stream cannot be read for now, though it has lost nothing.
fn blockage(stream: &Stream) -> Option<String> {
    let column = stream.blocked.as_ref()?;
    Some(format!(
        "its column {column} has to follow its source's type, and keeps its changes until nothing depends on that column"
    ))
}

pub fn refuse_blocked(stream: &Stream) -> Result<()> {
    match blockage(stream) {
        Some(cause) => Err(Error::Blocked { stream: stream.view.to_string(), cause }),
        None => Ok(()),
    }
}

/// A statement on a table above the source can move one row out of the source and the next one in. The triggers
/// then fire just as they do for one row that moves between the source's own partitions.
pub fn refuse_hidden_moves(mode: StreamMode, source: Relation) -> Result<()> {
    if mode == StreamMode::AppendOnly && source.kind() != RelationKind::Table && source.lineage().len() > 1 {
        return Err(Error::HiddenMoves { source_name: source.to_string() });
    }
    Ok(())
}

/// Why triggers would not see every change to a relation, and the way out. Takes no lock.
pub fn hidden_changes(source: Relation) -> Option<(String, &'static str)> {
    let between = "Create a view or a dynamic table that selects from it, and a stream on that.";
    let parts = source.tree();
    if parts.iter().any(|part| part.is_foreign()) || citus::is_distributed(source) == Ok(true) {
        return Some((format!("its rows are on other servers. A stream on a table {NEEDS_ORDER}"), between));
    }
    if let Some(part) = parts.iter().find(|part| !part.is_permanent_user_table() && part.exists()) {
        return Some(match part.persistence() {
            Persistence::Unlogged => (format!("{part} is unlogged"), "Use ALTER TABLE ... SET LOGGED."),
            Persistence::Temporary => (format!("{part} is temporary"), "Use a permanent table."),
            Persistence::Permanent => (format!("the changes to {} cannot be captured", part.described()), between),
        });
    }
    if let Some(part) = source.columnar_part() {
        return Some((format!("{part} is columnar"), between));
    }
    if source.kind() == RelationKind::Table && parts.len() > 1 {
        return Some((format!("{source} is an inheritance parent"), between));
    }
    None
}

/// Whether a stream in this mode can have a row for such a change.
fn may_show(mode: StreamMode, operation: Operation, marks: Marks) -> bool {
    mode != StreamMode::AppendOnly || operation == Operation::Insert || (marks.is_restated && operation.weight() > 0)
}

/// True for a stale stream, so that what waits for its rows reads it and reports the error.
/// `None` for a stream that has just been dropped, which a view of all streams may still list.
pub fn has_data(view: Relation) -> Result<Option<bool>> {
    let stream = match visible_stream(view) {
        Ok(stream) => stream,
        Err(error) if catalog::are_visible(vec![view])? => return view.with_share_lock(|| Err(error)).transpose(),
        Err(error) => return Err(error),
    };
    let Some(feed) = Feed::of(&stream)? else { return Ok(Some(true)) };
    if feed.outdated.is_some() || stream.blocked.is_some() {
        return Ok(Some(true));
    }
    let found = feed.log.read_if_exists(|| pin::as_read(&stream, |offset| feed.may_have_rows(&stream, offset)))?;
    Ok(Some(found.unwrap_or(true)))
}

fn visible_stream(view: Relation) -> Result<Stream> {
    let stream = streams::get(view)?;
    if !visibility::is_visible(view) {
        return Err(Error::StreamDenied { stream: view.to_string(), needs: "Reading a stream needs SELECT on it." });
    }
    Ok(stream)
}

#[derive(Default)]
pub struct Status {
    pub stale_because: Option<String>,
    /// When the oldest change that the stream has not consumed was committed.
    pub pending_since: Option<Timestamp>,
    /// An update counts as two.
    pub pending_changes: Option<i64>,
}

impl Status {
    fn dropped() -> Self {
        Self { stale_because: Some(DROPPED.into()), ..Self::default() }
    }
}

/// Reads catalogs and the log only, so it never waits for the source.
pub fn status(view: Relation) -> Result<Status> {
    let Some(stream) = streams::among(&vec![view])?.pop() else { return Ok(Status::default()) };
    if !visibility::is_visible(view) {
        return Ok(Status::default());
    }
    let Some(feed) = Feed::of(&stream)? else { return Ok(Status::dropped()) };
    let mut status = feed.status()?;
    let read_initial_rows = || snapshot::with(SnapshotKind::Latest, || feed.log.initial_backlog(stream.id));
    if let Some(initial) = feed.log.read_if_exists(read_initial_rows)? {
        status.pending_changes = status.pending_changes.map(|changes| changes + initial.changes as i64);
        status.pending_since = initial.since.or(status.pending_since);
    }
    if status.stale_because.is_none() {
        status.stale_because = blockage(&stream);
    }
    if status.stale_because.is_none()
        && let Err(error) = refuse_hidden_moves(stream.mode, feed.log.source)
    {
        status.stale_because = Some(error.to_string());
    }
    Ok(status)
}
