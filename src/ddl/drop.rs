//! Refuses to drop what is read, and cleans up after what is dropped, the extension included.

use super::journal::{self, Journal};
use super::raw::{Command, Intent};
use super::{columns, locks, partitions};
use crate::capture::Log;
use crate::catalog::definitions::{self, TableKind};
use crate::catalog::system_catalogs::DropTargets;
use crate::catalog::{self, dependencies, streams};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, session};
use crate::pg::ffi::text;
use crate::pg::relation::Relation;
use crate::pg::relation::dropped::Dropped;
use crate::pg::transaction::deadlock;
use crate::sql::{QualifiedName, sql};
use crate::{pipeline, stream, task};
use std::collections::BTreeSet;

pub fn before_any(command: &Command) -> Result<()> {
    // `pg_restore --clean` drops each log and store by name, though some have just gone with their readers.
    command.allow_missing(|schema, name| {
        schema == "freshet" && ["log_", "row_", "store_"].iter().any(|it| name.starts_with(it))
    });
    if !matches!(command.intent(), Some(Intent::Drop(DropTargets::InExtensions(names))) if names.iter().any(|it| it == "freshet"))
        || !catalog::owner()?.is_held()
    {
        return Ok(());
    }
    if !session::is_restoring() {
        for history in definitions::all()?.iter().filter(|definition| definition.kind == TableKind::History) {
            pipeline::record_last_states(history.table)?;
        }
    }
    // Logs and stores are ordinary tables, so that dumps carry them. If the command fails, they come back.
    task::drop_anchors()?;
    for table in catalog::tables_matching("^store_[0-9_]+$".into())? {
        catalog::execute(&sql!("DROP TABLE {name}", name = table.name()?))?;
    }
    Log::all()?.into_iter().try_for_each(Log::drop_storage)
}

/// Saves what can be read only while the tables are there: a partition's rows, and a history's pending states.
pub fn before_drop(command: &Command, drop_targets: &DropTargets) -> Result<()> {
    if let DropTargets::Tables(relations) = drop_targets {
        locks::before_dropping(relations)?;
    }
    let logs = Log::all()?;
    if logs.is_empty()
        || session::is_restoring()
        || (matches!(drop_targets, DropTargets::InSchemas(_)) && command.is_restricted_drop())
    {
        return Ok(());
    }
    let is_named = |table: &Relation| match drop_targets {
        DropTargets::Tables(tables) => tables.contains(table),
        DropTargets::InSchemas(schemas) => table.name().is_ok_and(|name| schemas.contains(&name.schema)),
        DropTargets::OwnedBy(roles) => table.owner().is_ok_and(|owner| roles.contains(&owner)),
        _ => false,
    };
    let mut tables = match drop_targets {
        DropTargets::Tables(tables) => tables.clone(),
        DropTargets::InSchemas(_) | DropTargets::OwnedBy(_) => {
            logs.iter().flat_map(|log| log.source.tree()).filter(is_named).collect()
        }
        _ => Vec::new(),
    };
    tables.sort();
    tables.dedup();
    tables.retain(|it| it.owner().is_ok_and(|owner| owner.is_held()) && !it.lineage()[1..].iter().any(is_named));
    for table in tables {
        let own = Log::among(&table.tree())?;
        if !own.is_empty() && !command.is_restricted_drop() {
            locks::lock_with_readers(table, true)?;
            own.into_iter().try_for_each(columns::catch_up_histories)?;
        }
        partitions::before_drop(table, &Log::among(&table.lineage()[1..])?)?;
    }
    Ok(())
}

fn still_read(dropped: String, readers: impl Iterator<Item = Relation>) -> Result<()> {
    let readers: Vec<String> = readers.map(|it| it.to_string()).collect();
    // A restore drops what it is about to create again, in an order that knows nothing of readers.
    if readers.is_empty() || session::is_restoring() {
        return Ok(());
    }
    Err(Error::StillRead { dropped, readers: readers.join(", ") })
}

/// The columns that the command drops without `CASCADE`. A freshet table that is replaced loses its columns as if by
/// `CASCADE`.
fn restricted_drops(command: &Command) -> Vec<String> {
    if identity::is_restricted() {
        return Vec::new();
    }
    command.dropped_columns().into_iter().filter(|(_, cascades)| !cascades).map(|(name, _)| name).collect()
}

/// The streams that lose a column of their key by a drop without `CASCADE`. Must be asked before they follow the drop.
pub fn streams_losing_key(command: &Command, table: Relation) -> Result<Vec<Relation>> {
    let dropped = restricted_drops(command);
    if dropped.is_empty() || !locks::is_read(table)? {
        return Ok(Vec::new());
    }
    let mut streams = streams::among(&locks::readers_of(&table.tree())?)?;
    streams.retain(|stream| stream.key.iter().flatten().any(|column| dropped.contains(column)));
    Ok(streams.into_iter().map(|stream| stream.view).collect())
}

/// After `ALTER TABLE`. `needy` are the streams that have lost a column of their key.
pub fn refuse_columns(
    command: &Command,
    table: Relation,
    readers: &[Relation],
    mut needy: Vec<Relation>,
) -> Result<()> {
    let dropped = restricted_drops(command);
    if dropped.is_empty() {
        return Ok(());
    }
    for definition in definitions::among(readers)?.iter().filter(|it| !it.progress.failure_state.broken) {
        needy.extend(pipeline::breakage(definition)?.map(|_| definition.table));
    }
    still_read(format!("column {} of {}", dropped.join(", "), table.described()), needy.into_iter())
}

pub fn after_drop(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    task::forget_dropped()?;
    let objects = catalog::query(
        "SELECT object_type, objid::regclass AS relation, address_names FROM pg_event_trigger_dropped_objects()
         WHERE NOT is_temporary AND (classid IN ('pg_class'::regclass, 'pg_proc'::regclass) OR object_type = 'trigger'
             OR object_type = 'type' AND (original OR normal))",
        &[],
        |row| Ok((row.get::<String>("object_type")?, row.get("relation")?, row.get::<Vec<String>>("address_names")?)),
    )?;
    let (mut gone, mut calls) = (BTreeSet::<Relation>::new(), Vec::new());
    for (kind, relation, names) in objects {
        match (kind.as_str(), &names[..]) {
            ("trigger", [schema, table, name]) if name.starts_with("freshet_") => {
                Relation::find(&QualifiedName::new(schema, table)).map_or(Ok(()), partitions::check_triggers)?
            }
            ("trigger" | "procedure", _) => {}
            ("function" | "aggregate", [schema, name]) => {
                calls.push(format!("{}.{}(", text::readable_name(schema), text::readable_name(name)))
            }
            ("type", [name]) => calls.push(format!("::{name}")),
            // It went with its type or its function. `ALTER TABLE` has more to do at its end.
            ("table column", _) if command.dropped_columns().is_empty() => {
                locks::review_if_prompt(&locks::readers_of(&vec![relation])?, |_| true)?
            }
            _ => _ = gone.insert(relation),
        }
    }
    if journal::read(|journal| !journal.dropped.is_empty()) {
        let take = |journal: &mut Journal| journal.dropped.extract_if(.., |it| gone.contains(&it.relation)).collect();
        forget(command, &journal::edit::<Vec<Dropped>>(take))?;
    }
    if session::is_restoring() || (gone.is_empty() && calls.is_empty()) {
        return Ok(());
    }
    for stream in streams::blocked()? {
        // One that stays blocked is an error, which gives its lock back.
        locks::with_short_lock_timeout(|| stream::unblock(&stream).and_then(|it| stream::refuse_blocked(&it)))?;
    }
    if calls.is_empty() {
        return Ok(());
    }
    let callers = definitions::all()?.into_iter().filter(|it| calls.iter().any(|call| it.sql.as_str().contains(call)));
    locks::review_if_prompt(&callers.map(|it| it.table).collect::<Vec<_>>(), |_| true)
}

fn forget(command: &Command, dropped: &[Dropped]) -> Result<()> {
    let relations: Vec<Relation> = dropped.iter().map(|it| it.relation).collect();
    let (tables, streams) = (definitions::among(&relations)?, streams::among(&relations)?);
    if !tables.is_empty() || !streams.is_empty() {
        deadlock::retry(|| {
            tables.iter().try_for_each(pipeline::forget)?;
            streams.iter().try_for_each(stream::forget)
        })?;
    }
    let (orphans, emptied) = (dependencies::readers_of(&relations)?, journal::read(|journal| journal.emptied.clone()));
    for source in dropped.iter().filter(|it| orphans.iter().any(|(_, source)| *source == it.relation)) {
        let readers = || orphans.iter().filter(|(_, it)| *it == source.relation).map(|(reader, _)| *reader);
        if command.is_restricted_drop() {
            still_read(source.described.clone(), readers())?;
        }
        dependencies::note_lost(source)?;
        for definition in definitions::among(&readers().collect::<Vec<_>>())? {
            let (table, cause) = (definition.table.to_string(), format!("{} was dropped", source.described));
            pipeline::mark_broken(definition, &Error::Broken { table, cause })?;
        }
    }
    for log in Log::all()? {
        if relations.contains(&log.source) {
            log.drop()?;
        } else if dropped.iter().any(|it| it.lineage.contains(&log.source) && !emptied.contains(&it.relation)) {
            log.mark_gap("had a partition dropped", None);
        }
    }
    journal::edit(|journal| journal.emptied.retain(|it| !relations.contains(it)));
    Ok(())
}
