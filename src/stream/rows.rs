//! The rows of a stream.

use super::net::Netting;
use super::order::Corrections;
use super::state::Feed;
use super::{nested, pin, view};
use crate::capture::raw::changes::{Image, LoggedChange, SortedChanges};
use crate::capture::raw::row_id::Key;
use crate::capture::{Operation, Unread};
use crate::catalog::authors;
use crate::catalog::streams::{self, Stream, StreamMode};
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::relation::{Column, Relation, Right};
use crate::rows::result_set::ResultSet;
use crate::rows::values::Values;

/// Anyone can call the function behind a view, so this checks all that the view would.
pub fn read(id: i32, output: &ResultSet) -> Result<()> {
    let stream = streams::with_id(id)?;
    if !stream.view.allows(Right::Select) {
        let needs = "Reading a stream needs SELECT on all of it, through another view too.";
        return Err(Error::StreamDenied { stream: stream.view.to_string(), needs });
    }
    authors::check(stream.view, || format!("stream {}", stream.view))?;
    let feed = Feed::sound(&stream)?;
    let followed = feed.followed();
    let check = || check_readable(&stream.view.to_string(), feed.log.source, &followed);
    spi::as_role(stream.view.owner()?, check)?;
    if stream.is_security_invoker()? && check().is_err() {
        let needs = "With security_invoker, a reader needs SELECT on the source, and exemption from its row security.";
        return Err(Error::StreamDenied { stream: stream.view.to_string(), needs });
    }
    let columns = &output.columns()[..output.columns().len().saturating_sub(view::metadata().len())];
    let fits = |it: &Column| followed.iter().all(|own| own.name != it.name || own.has_base_type_of(it));
    let shown = stream.columns.iter().filter(|name| !view::is_metadata(name));
    if !shown.eq(columns.iter().map(|it| &it.name)) || !columns.iter().all(fits) {
        return Err(Error::NotThroughView);
    }
    let key = Key::new(columns, stream.key.as_deref());
    pin::fix(&stream)?;
    nested::note_read(stream.id);
    pin::as_read(&stream, |offset| {
        let unread = feed.unread(&stream, offset);
        match stream.mode {
            StreamMode::Standard => show_net(&unread, columns, &key, output),
            StreamMode::Changelog => show_each(&stream, &unread, columns, &key, output),
            StreamMode::AppendOnly => show_new(&unread, columns, &key, &identity(&stream, &feed, columns)?, output),
        }
    })
}

/// What tells a new row from a changed one in a swap: a row is new if its key is, or its primary key.
fn identity(stream: &Stream, feed: &Feed, columns: &[Column]) -> Result<Key> {
    let keys = [stream.key.clone(), streams::primary_key(feed.log.source)?];
    let names = keys.into_iter().flatten().reduce(|key, primary| [key, primary].concat());
    Ok(Key::new(columns, names.as_deref()))
}

/// Whether the current role, as the stream's owner, may see every row of the source.
pub fn check_readable(stream: &str, source: Relation, columns: &[Column]) -> Result<()> {
    let cause = if !source.is_readable(columns) {
        format!("its owner lacks SELECT on {}", source.described())
    } else if source.has_row_security() {
        format!("row security applies to its owner on {}", source.described())
    } else {
        return Ok(());
    };
    Err(Error::SourceDenied { stream: stream.into(), cause })
}

fn show_net(unread: &Unread, columns: &[Column], key: &Key, output: &ResultSet) -> Result<()> {
    let sorted = SortedChanges::new(columns);
    unread.replay(columns, |operation, origin, row| {
        sorted.add(LoggedChange { id: key.id_of(row), row, weight: operation.weight().into(), origin });
        Ok(())
    })?;
    each_net_change(&sorted, |operation, change| {
        view::show(output, &change.row.values(), operation, change.id, change.origin)
    })
}

fn show_each(stream: &Stream, unread: &Unread, columns: &[Column], key: &Key, output: &ResultSet) -> Result<()> {
    let corrections = Corrections::find(stream, unread, columns, key)?;
    unread.replay(columns, |operation, origin, row| {
        let id = key.id_of(row);
        if corrections.leaves_out(id, origin) {
            return Ok(());
        }
        let (operation, origin) = corrections.apply(operation, origin);
        view::show(output, row, operation, id, origin)
    })
}

/// A swap pairs its rows by one key for all readers, so its changes are paired again by this stream's `identity`.
fn show_new(unread: &Unread, columns: &[Column], key: &Key, identity: &Key, output: &ResultSet) -> Result<()> {
    let show = |row: &Values, origin| view::show(output, row, Operation::Insert, key.id_of(row), origin);
    let restated = SortedChanges::new(columns);
    unread.replay_marked(columns, |operation, origin, marks, row| {
        if marks.is_restated {
            let id = identity.id_of(row).within(origin.version);
            restated.add(LoggedChange { id, row, weight: operation.weight().into(), origin });
        } else if operation == Operation::Insert {
            show(row, origin)?;
        }
        Ok(())
    })?;
    each_net_change(&restated, |operation, change| match operation {
        Operation::Insert => show(&change.row.values(), change.origin),
        _ => Ok(()),
    })
}

fn each_net_change(
    sorted: &SortedChanges,
    mut visit: impl FnMut(Operation, &LoggedChange<Image>) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    let mut netting = Netting::new(|operation, change: &LoggedChange<Image>| {
        if outcome.is_ok() {
            outcome = visit(operation, change);
        }
    });
    sorted.drain(|change| netting.add(change))?;
    netting.finish();
    outcome
}
