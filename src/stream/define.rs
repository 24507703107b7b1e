//! Creating, replacing and forgetting streams.

use super::on_view::{self, ViewCopy};
use super::rows::{self, check_readable};
use super::shape::unblock;
use super::state::{Feed, hidden_changes, refuse_hidden_moves};
use super::view::Metadata;
use super::{shown, view};
use crate::catalog::citus;
use crate::catalog::streams::{self, Stream, StreamMode};
use crate::catalog::{self, authors, definitions, holders, readers, row_ids, system_catalogs};
use crate::error::{Error, Result};
use crate::options::names;
use crate::pg::backend::identity::Role;
use crate::pg::backend::spi;
use crate::pg::relation::polite_locks::lock_politely;
use crate::pg::relation::{Column, Relation, Right};
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::sql::{QualifiedName, sql};
use crate::{capture, query, refresh};
use std::collections::BTreeMap;

pub struct NewStream {
    pub name: QualifiedName,
    pub source: Relation,
    pub mode: StreamMode,
    /// The names as the caller typed them.
    pub key: Option<Vec<String>>,
    pub metadata: Metadata,
    pub show_initial_rows: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

pub fn create(mut creation: NewStream) -> Result<Relation> {
    transaction::check_writable("create_stream")?;
    let existing = Relation::find(&creation.name);
    if let Some(view) = existing
        && !creation.or_replace
    {
        return if creation.if_not_exists { Ok(view) } else { Err(Error::AlreadyExists(view.to_string())) };
    }
    creation.source = creation.source.lock_by_name()?;
    if on_view::is_view(creation.source) {
        on_view::refuse_mode(creation.mode, creation.source)?;
    }
    refuse_hidden_moves(creation.mode, creation.source)?;
    let view = match existing {
        Some(view) => replace(view, &creation)?,
        None => start(&creation, None)?,
    };
    authors::note(view)?;
    holders::follow_owner(view)?;
    Ok(view)
}

/// A stream that can carry on keeps its offset, so that running a script again loses no change.
fn replace(view: Relation, creation: &NewStream) -> Result<Relation> {
    // The relation must be a stream, and the caller's, before the caller may lock it.
    streams::get(view)?;
    if !view.owner()?.is_held() {
        return Err(Error::NotOwner(format!("stream {view}")));
    }
    lock_politely(&[view], LockMode::AccessExclusive)?;
    let mut old = streams::get(view)?;
    if old.blocked.is_some() {
        old = unblock(&old)?;
    }
    let mut followed = creation.source;
    if let Some(copy) = ViewCopy::of(&old)? {
        // A table may have taken the view's name. The other modes need that table's own log.
        if creation.mode != StreamMode::Standard || !on_view::carry_on(copy, creation.source)? {
            return start(creation, Some(old));
        }
        followed = copy.table;
        old = streams::get(view)?;
    }
    match Feed::sound(&old) {
        Ok(feed) if feed.log.source == followed => {
            let key = key(creation, followed, &feed.columns)?;
            Stream { mode: creation.mode, key, ..old }.save()?;
            Ok(view)
        }
        Ok(_) => start(creation, Some(old)),
        Err(Error::Stale { .. }) => {
            refuse_undelivered(&old, creation)?;
            start(creation, Some(old))
        }
        Err(error) => Err(error),
    }
}

/// A stale stream that starts anew would lose the changes from before its gap. Initial rows make up for net changes,
/// but not for those of the other modes.
fn refuse_undelivered(old: &Stream, creation: &NewStream) -> Result<()> {
    if creation.show_initial_rows && old.mode == StreamMode::Standard {
        return Ok(());
    }
    let Some(feed) = Feed::of(old)? else { return Ok(()) };
    snapshot::with(SnapshotKind::Latest, || match feed.gap_after_changes(old, &feed.offset)? {
        Some(end) if rows::has_rows_before(old, feed.unread(old, &feed.offset), &end)? => {
            Err(Error::Undelivered { stream: old.view.to_string(), cause: end.gap.reason })
        }
        _ => Ok(()),
    })
}

/// Makes a stream that has no changes yet, in place of `old` if there is one.
fn start(creation: &NewStream, old: Option<Stream>) -> Result<Relation> {
    let old_view = old.as_ref().map(|old| old.view);
    let old_copies = holders::held_by(&old_view.into_iter().collect())?;
    let view = if on_view::is_view(creation.source) {
        check_readable(&creation.name.name, creation.source, &creation.source.columns())?;
        // The copy must hold only rows that the stream's owner may see, whoever replaces the stream.
        let owner = old_view.map_or(Ok(Role::current()), Relation::owner)?;
        let copy = on_view::create_copy(&creation.name, creation.source, owner)?;
        let view = follow(copy, &copy.columns(), creation, old)?;
        holders::hold(view, copy)?;
        view
    } else {
        follow(creation.source, &checked_columns(creation)?, creation, old)?
    };
    holders::drop_tables(&old_copies)?;
    Ok(view)
}

/// Makes the stream a reader of this table's log. The table is the stream's source, or the copy of a view.
fn follow(source: Relation, columns: &[Column], creation: &NewStream, old: Option<Stream>) -> Result<Relation> {
    let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
    let id = catalog::next_id()?;
    let key = key(creation, source, &names)?;
    let view = create_view(creation, id, columns, old)?;
    let stream =
        Stream { view, id, mode: creation.mode, key, columns: view::names(columns, creation.metadata), blocked: None };
    stream.save()?;
    capture::subscribe(stream.view, &BTreeMap::from([(source, names.into_iter().collect())]))?;
    capture::need_every_change(stream.view)?;
    let feed = Feed::sound(&stream)?;
    // The rows of a partition that is being detached will show as deleted, so its changes are needed until then.
    // If it lacks the triggers, PostgreSQL asks for the detach to be finished.
    feed.log.watch(&system_catalogs::detaching(&source.tree())?)?;
    if creation.show_initial_rows {
        snapshot::with(SnapshotKind::Latest, || {
            readers::set_frontier(stream.view, Some(&capture::frontier_now()?))?;
            feed.log.add_initial_rows(id)
        })?;
    }
    Ok(stream.view)
}

/// Creates the view as the current user. An old view stays where PostgreSQL allows, and with it its grants and readers.
fn create_view(creation: &NewStream, id: i32, columns: &[Column], old: Option<Stream>) -> Result<Relation> {
    /// PostgreSQL's answer when the new view's columns do not start with those of the old one.
    const INVALID_TABLE_DEFINITION: &str = "42P16";
    let name = &creation.name;
    let definition = view::definition(name, id, columns, creation.metadata);
    let execute = |statement| citus::on_this_node(|| spi::execute(&statement));
    if let Some(old) = old {
        retire(&old)?;
        let replace = || execute(sql!("CREATE OR REPLACE {definition}", definition = &definition));
        match transaction::in_subtransaction(|| view::keeping_options(old.view, replace)) {
            Ok(()) => return Ok(old.view),
            Err(error) if error.sqlstate() == INVALID_TABLE_DEFINITION => {
                capture::forget_reader(old.view)?;
                spi::execute(&sql!("DROP VIEW {name}", name))?;
            }
            Err(error) => return Err(error),
        }
    }
    execute(sql!("CREATE {definition}", definition))?;
    Relation::get(name)
}

/// The columns to follow, if the current user may follow the source and a trigger sees all its changes.
fn checked_columns(creation: &NewStream) -> Result<Vec<Column>> {
    let source = creation.source;
    let stream = &creation.name.name;
    // A `regclass` may be a number that stands for no relation.
    source.name()?;
    let refuse = |why: String, hint| Err(Error::NotStreamable { source_name: source.described(), why, hint });
    if let Some((why, hint)) = hidden_changes(source) {
        return refuse(why, hint);
    }
    check_readable(stream, source, &source.columns())?;
    if !source.allows(Right::Trigger) {
        let cause = format!("its owner lacks TRIGGER on {}", source.described());
        return Err(Error::SourceDenied { stream: stream.clone(), cause });
    }
    let parts = source.lock_tree(LockMode::AccessShare);
    if creation.show_initial_rows && parts.iter().any(|part| part.is_being_written()) {
        return refuse("it is being written".into(), "Create the stream after the statement has ended.");
    }
    capture::mention_virtual_columns(source);
    let columns = source.stored_columns();
    match columns.iter().find(|column| view::is_metadata(&column.name)) {
        Some(column) => refuse(format!("a stream has its own column {}", column.name), "Rename that column."),
        None => Ok(columns),
    }
}

/// The stream's key, as names among `columns`. `None` for the whole row.
fn key(creation: &NewStream, source: Relation, columns: &[String]) -> Result<Option<Vec<String>>> {
    let mut key = creation.key.clone().or(streams::primary_key(source)?);
    if key.is_none() {
        key = inferred_key(source)?;
    }
    for name in key.iter_mut().flatten() {
        *name = names::column(name, columns, &creation.source.described())?;
    }
    Ok(key)
}

/// The columns that tell the rows of a dynamic table apart, if its query shows that any do.
fn inferred_key(table: Relation) -> Result<Option<Vec<String>>> {
    let Some(definition) = definitions::find(table)? else { return Ok(None) };
    if definition.kind.keeps_history() {
        return Ok(None);
    }
    let analysis = refresh::as_owner(&definition, || query::analyze(&definition.sql))?;
    let Ok(plan) = analysis.plan else { return Ok(None) };
    // The plan has an output for each column of the table, but for those that hold the time of a row's last change.
    let mut output_names = Vec::new();
    for (index, column) in table.columns().into_iter().enumerate() {
        if !analysis.updated_at_columns.contains(&index) {
            output_names.push(column.name);
        }
    }
    let name_of = |part| {
        let index = plan.outputs.iter().position(|output| output == part)?;
        output_names.get(index).cloned()
    };
    Ok(plan.key(plan.root).as_ref().and_then(|key| key.iter().map(name_of).collect()))
}

/// Removes what belongs to the stream's id. The view stays a reader of its log.
pub fn retire(stream: &Stream) -> Result<()> {
    if let Some(feed) = Feed::of(stream)?
        && feed.log.table().is_ok()
    {
        feed.log.remove_initial_rows(stream.id)?;
    }
    shown::forget(stream.id);
    row_ids::forget(stream.id)?;
    stream.delete()
}
