//! Keeps a stream's view in step with the columns of its source. The view stays the same relation, so a new
//! column goes last, and one that was dropped stays, as NULL.

use super::state::Feed;
use super::view;
use crate::catalog::streams::{self, Stream};
use crate::catalog::{self, readers, system_catalogs};
use crate::error::Result;
use crate::pg::relation::Column;
use crate::pg::transaction::lock::LockMode;
use crate::sql::{Sql, sql};

/// A stream that is stale keeps its shape until it is replaced.
fn sound_feed(stream: &Stream) -> Result<Option<Feed>> {
    Ok(Feed::of(stream)?.filter(|feed| feed.outdated.is_none()))
}

/// Gives the view's columns the types that the source's have. A transaction that `is_ending` has no more use
/// for a column that it added for a while, so the view gains the source's new columns then.
pub fn follow_columns(mut stream: Stream, is_ending: bool) -> Result<()> {
    let Some(feed) = sound_feed(&stream)? else { return Ok(()) };
    let (source, view, shown) = (feed.log.source, stream.view, stream.view.columns());
    let stale = |why: String| readers::outdate(view, feed.log.id, &why);
    let clash = |it: &Column| stale(format!("it has a column {} of its own, and its source has gained one", it.name));
    let followed = feed.followed();
    let find = |name: &String| followed.iter().find(|it| it.name == *name);
    if let Some(lost) = stream.key.iter().flatten().find(|name| is_ending && find(name).is_none()) {
        return stale(format!("{} has lost the column {lost} of its key", source.described()));
    }
    if let Some(taken) = followed.iter().find(|it| view::is_metadata(&it.name)) {
        return clash(taken);
    }
    let text = text_column(&stream, &shown);
    let (mut is_changed, mut blocked) = (false, None);
    for (name, column) in stream.columns.iter().zip(&shown) {
        let like = match find(name) {
            Some(own) if own.declared_type() != column.declared_type() => Some((source, name)),
            // Or the view would keep the type of a dropped column from being dropped.
            None if !column.has_builtin_type() => text.map(|text| (view, text)),
            _ => None,
        };
        let Some(like) = like else { continue };
        view.lock(LockMode::AccessExclusive);
        if system_catalogs::retype_view_column(view, &column.name, like)? {
            is_changed = true;
        } else if like.0 == source {
            blocked = Some(column.name.clone());
        }
    }
    is_changed |= std::mem::replace(&mut stream.blocked, blocked) != stream.blocked;
    let mut columns = view.columns();
    for new in followed.iter().filter(|it| is_ending && !stream.columns.contains(&it.name)).collect::<Vec<_>>() {
        if shown.iter().any(|it| it.name == new.name) {
            clash(new)?;
        } else {
            columns.push(new.clone());
        }
    }
    stream.columns.extend(columns[shown.len()..].iter().map(|it| it.name.clone()));
    if is_changed || columns.len() > shown.len() { replace_view(&stream, &columns) } else { Ok(()) }
}

/// For when something that depended on a stream may have gone.
pub fn unblock(stream: &Stream) -> Result<Stream> {
    let view = stream.view;
    view.lock(LockMode::AccessExclusive);
    let stream = streams::get(view)?;
    match sound_feed(&stream)? {
        Some(_) => follow_columns(stream, false)?,
        None => Stream { blocked: None, ..stream }.save()?,
    }
    streams::get(view)
}

/// The name that the view has for one of its own columns of type `text`.
fn text_column<'a>(stream: &Stream, shown: &'a [Column]) -> Option<&'a String> {
    stream.columns.iter().position(|name| name == view::metadata()[0].0).map(|index| &shown[index].name)
}

/// Makes a column of the view `text`, so that the view outlives its type, and tells whether it could. Needs the view's
/// strongest lock.
pub fn release_type(stream: &Stream, column: &String) -> Result<bool> {
    let (view, shown) = (stream.view, stream.view.columns());
    match text_column(stream, &shown) {
        Some(text) if system_catalogs::retype_view_column(view, column, (view, text))? => {
            replace_view(stream, &view.columns()).map(|()| true)
        }
        _ => Ok(false),
    }
}

/// The view's column gets the new name too, unless its owner has given it another.
pub fn rename_column(mut stream: Stream, from: &String, to: &String) -> Result<()> {
    let Some(feed) = sound_feed(&stream)? else { return Ok(()) };
    let (view, shown) = (stream.view, stream.view.columns());
    let Some(index) = stream.columns.iter().position(|name| name == from) else { return Ok(()) };
    if stream.columns.contains(to) || shown.iter().any(|it| it.name == *to && !it.is(&shown[index])) {
        let why = format!("its source's column {from} was renamed to {to}, and it has a column of that name");
        return readers::outdate(view, feed.log.id, &why);
    }
    if shown[index].name == *from {
        let (name, from, to) = (view.name()?, Sql::name(from), Sql::name(to));
        catalog::execute(&sql!("ALTER VIEW {name} RENAME {from} TO {to}", name, from, to))?;
    }
    let names = stream.columns.iter_mut().chain(stream.key.iter_mut().flatten());
    names.filter(|name| *name == from).for_each(|name| name.clone_from(to));
    replace_view(&stream, &view.columns())
}

fn replace_view(stream: &Stream, columns: &[Column]) -> Result<()> {
    let shown = stream.columns.iter().zip(columns).map(|(name, it)| (it.name.as_str(), it.named(name)));
    let definition = view::reshaped(&stream.view.name()?, stream.id, shown.collect());
    stream.save()?;
    view::keeping_options(stream.view, || catalog::execute(&sql!("CREATE OR REPLACE {definition}", definition)))
}
