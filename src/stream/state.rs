//! Whether a stream has rows, and whether its log still holds all that it should show.

use super::pin;
use crate::capture::raw::changes::Marks;
use crate::capture::{Log, Operation, Unread};
use crate::catalog::streams::{self, Stream, StreamMode};
use crate::catalog::visibility;
use crate::catalog::{self, readers};
use crate::error::{Error, Result};
use crate::frontier::Frontier;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Column, Persistence, Relation, RelationKind};
use crate::pg::transaction::snapshot::{self, SnapshotKind};

const DROPPED: &str = "its source was dropped";

/// What a stream follows.
pub struct Feed {
    pub log: Log,
    pub columns: Vec<String>,
    /// As last committed, or as this transaction has moved it.
    pub offset: Frontier,
    pub outdated: Option<String>,
}

impl Feed {
    /// `None` once the source is gone.
    pub fn of(stream: &Stream) -> Result<Option<Self>> {
        let subscription = readers::subscriptions_of(stream.view)?.pop();
        Ok(subscription.and_then(|it| {
            Some(Self { log: it.log.into(), columns: it.columns, offset: it.frontier?, outdated: it.outdated })
        }))
    }

    /// Refuses a stale stream, and keeps DDL off the source until the transaction ends.
    pub fn sound(stream: &Stream) -> Result<Self> {
        let stale = |cause| Error::Stale { stream: stream.view.to_string(), cause };
        let feed = Self::of(stream)?.ok_or_else(|| stale(DROPPED.into()))?;
        let is_captured = feed.log.captures(&feed.columns);
        match feed.status()?.stale_because {
            Some(cause) => Err(stale(cause)),
            None if is_captured => refuse_blocked(stream).map(|()| feed),
            None => Err(stale(format!("not all changes to {} are captured", feed.log.source.described()))),
        }
    }

    /// DDL is not undone for an older snapshot, so a gap counts from the moment that it is committed.
    fn status(&self) -> Result<Status> {
        let backlog = || snapshot::with(SnapshotKind::Latest, || self.log.backlog(&self.offset, &self.columns));
        let Some(backlog) = self.log.read_if_exists(backlog)?.filter(|_| self.log.source.exists()) else {
            return Ok(Status::dropped());
        };
        let stale_because =
            (self.outdated.clone().or(backlog.gap)).or_else(|| hidden_changes(self.log.source).map(|(why, _)| why));
        Ok(Status { stale_because, pending_since: backlog.since })
    }

    /// The source's columns that it follows.
    pub fn followed(&self) -> Vec<Column> {
        self.log.source.columns().into_iter().filter(|it| self.columns.contains(&it.name)).collect()
    }

    pub fn unread<'a>(&self, stream: &Stream, offset: &'a Frontier) -> Unread<'a> {
        Unread { log: self.log, reader: stream.id, frontier: offset }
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
    blockage(stream).map_or(Ok(()), |cause| Err(Error::Blocked { stream: stream.view.to_string(), cause }))
}

/// Why triggers would not see every change to a relation, and the way out. Takes no lock.
pub fn hidden_changes(source: Relation) -> Option<(String, &'static str)> {
    let between = "Create a dynamic table that selects from it, and a stream on that.";
    let parts = source.tree();
    let Some(part) = parts.iter().find(|part| !part.is_permanent_user_table() && part.exists()) else {
        let has_children = source.kind() == RelationKind::Table && parts.len() > 1;
        return has_children.then(|| (format!("{source} is an inheritance parent"), between));
    };
    Some(match part.persistence() {
        Persistence::Unlogged => (format!("{part} is unlogged"), "Use ALTER TABLE ... SET LOGGED."),
        Persistence::Temporary => (format!("{part} is temporary"), "Use a permanent table."),
        Persistence::Permanent => (format!("the changes to {} cannot be captured", part.described()), between),
    })
}

fn may_show(mode: StreamMode, operation: Operation, marks: Marks) -> bool {
    mode != StreamMode::AppendOnly || operation == Operation::Insert || (marks.is_restated && operation.weight() > 0)
}

/// True for a stale stream, so that what waits for its rows reads it and reports the error.
/// `None` for one that has just been dropped, which a view of all streams may still list.
pub fn has_data(view: Relation) -> Result<Option<bool>> {
    let denied = || Error::StreamDenied { stream: view.to_string(), needs: "Reading a stream needs SELECT on it." };
    let stream = match streams::get(view).and_then(|it| visibility::is_visible(view).then_some(it).ok_or_else(denied)) {
        Ok(stream) => stream,
        Err(error) if catalog::are_visible(vec![view])? => return view.with_share_lock(|| Err(error)).transpose(),
        Err(error) => return Err(error),
    };
    let Some(feed) = Feed::of(&stream)?.filter(|it| it.outdated.is_none() && stream.blocked.is_none()) else {
        return Ok(Some(true));
    };
    let may_have = |offset: &_| {
        feed.unread(&stream, offset).may_have(&feed.columns, |operation, marks| may_show(stream.mode, operation, marks))
    };
    Ok(feed.log.read_if_exists(|| pin::as_read(&stream, may_have))?.or(Some(true)))
}

#[derive(Default)]
pub struct Status {
    pub stale_because: Option<String>,
    /// When the oldest change that it has not consumed was committed.
    pub pending_since: Option<Timestamp>,
}

impl Status {
    fn dropped() -> Self {
        Self { stale_because: Some(DROPPED.into()), pending_since: None }
    }
}

/// Reads catalogs and the log only, so it never waits for the source.
pub fn status(view: Relation) -> Result<Status> {
    let Some(stream) = streams::among(&vec![view])?.pop().filter(|_| visibility::is_visible(view)) else {
        return Ok(Status::default());
    };
    let status = Feed::of(&stream)?.map_or(Ok(Status::dropped()), |feed| feed.status())?;
    Ok(Status { stale_because: status.stale_because.or(blockage(&stream)), ..status })
}
