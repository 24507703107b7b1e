//! The rows of a stream.

use super::net::Netting;
use super::state::{Feed, shows};
use super::{pin, view};
use crate::base::error::{Error, Result};
use crate::capture::Unread;
use crate::catalog::authors;
use crate::catalog::streams::{self, StreamMode};
use crate::pg::changes::{Change, Image, SortedChanges};
use crate::pg::output::Output;
use crate::pg::relation::{Column, Relation, Right};
use crate::pg::row_id::Key;
use crate::pg::spi;

/// Anyone can call the function behind a view, so this checks all that the view would.
pub fn read(id: i32, output: &Output) -> Result<()> {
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
    let columns = &output.columns[..output.columns.len().saturating_sub(view::metadata().len())];
    let fits = |it: &Column| followed.iter().all(|own| own.name != it.name || own.has_base_type_of(it));
    let shown = stream.columns.iter().filter(|name| !view::is_metadata(name));
    if !shown.eq(columns.iter().map(|it| &it.name)) || !columns.iter().all(fits) {
        return Err(Error::NotThroughView);
    }
    let key = Key::new(columns, stream.key.as_deref());
    pin::fix(&stream)?;
    pin::as_read(&stream, |offset| match (stream.mode, feed.unread(&stream, offset)) {
        (StreamMode::Standard, unread) => show_net(&unread, columns, &key, output),
        (mode, unread) => unread.replay(columns, |operation, origin, row| match shows(mode, operation) {
            true => view::show(output, row, operation, key.id_of(row), origin),
            false => Ok(()),
        }),
    })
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

fn show_net(unread: &Unread, columns: &[Column], key: &Key, output: &Output) -> Result<()> {
    let (sorted, mut outcome) = (SortedChanges::new(columns), Ok(()));
    unread.replay(columns, |operation, origin, row| {
        sorted.add(Change { id: key.id_of(row), row, weight: operation.weight().into(), origin });
        Ok(())
    })?;
    let mut netting = Netting::new(|operation, change: &Change<Image>| {
        if outcome.is_ok() {
            outcome = view::show(output, &change.row.values(), operation, change.id, change.origin);
        }
    });
    sorted.drain(|change| netting.add(change))?;
    netting.finish();
    outcome
}
