//! Refuses a drop of what is still read, and cleans up after what has been dropped.
//!
//! A reader has no entry in `pg_depend` on its source, because such an entry would follow the old table in a swap.
//! So PostgreSQL carries out the drop, and an error here undoes it.

use super::raw::Command;
use super::{citus, journal, locks, partitions, renames};
use crate::capture::{self, Log};
use crate::catalog::{self, definitions, dependencies, fragments, holders, streams};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, session};
use crate::pg::ffi::text;
use crate::pg::relation::Relation;
use crate::pg::relation::dropped::Dropped;
use crate::pg::transaction::deadlock;
use crate::sql::QualifiedName;
use crate::{pipe, pipeline, stream, task};
use std::collections::BTreeSet;

/// A row of `pg_event_trigger_dropped_objects()`.
struct DroppedObject {
    kind: String,
    /// The object's OID, which means a relation only if the object is one, or is a column.
    relation: Relation,
    names: Vec<String>,
}

fn dropped_objects() -> Result<Vec<DroppedObject>> {
    catalog::query(
        "SELECT object_type, objid::regclass AS relation, address_names FROM pg_event_trigger_dropped_objects()
         WHERE NOT is_temporary AND (classid IN ('pg_class'::regclass, 'pg_proc'::regclass) OR object_type = 'trigger'
             OR object_type = 'type' AND (original OR normal))",
        &[],
        |row| {
            let kind = row.get("object_type")?;
            Ok(DroppedObject { kind, relation: row.get("relation")?, names: row.get("address_names")? })
        },
    )
}

/// The event trigger on `sql_drop`.
pub fn after_drop(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    task::forget_dropped()?;
    pipe::forget_dropped()?;
    let mut relations = BTreeSet::new();
    // How the text of a query would call each dropped function, or cast to each dropped type.
    let mut mentions = Vec::new();
    for object in dropped_objects()? {
        match (object.kind.as_str(), &object.names[..]) {
            ("trigger", [schema, table, name]) if name.starts_with("freshet_") => {
                if let Some(table) = Relation::find(&QualifiedName::new(schema, table)) {
                    partitions::check_triggers(table)?;
                }
            }
            ("trigger" | "procedure", _) => {}
            ("function" | "aggregate", [schema, name]) => {
                mentions.push(format!("{}.{}(", text::readable_name(schema), text::readable_name(name)));
            }
            ("type", [name]) => mentions.push(format!("::{name}")),
            // The column went with its type or its function. `ALTER TABLE` reviews the readers at its own end.
            ("table column", _) if command.dropped_columns().is_empty() => {
                locks::review_unless_busy(&locks::readers_of(&[object.relation])?, |_| true)?;
            }
            _ => {
                relations.insert(object.relation);
            }
        }
    }
    if journal::read(|journal| !journal.dropped.is_empty()) {
        let dropped: Vec<Dropped> = journal::edit(|journal| {
            journal.dropped.extract_if(.., |dropped| relations.contains(&dropped.relation)).collect()
        });
        forget(command, &dropped)?;
    }
    if session::is_restoring() || (relations.is_empty() && mentions.is_empty()) {
        return Ok(());
    }
    unblock_streams()?;
    review_tables_mentioning(&mentions)
}

/// What has been dropped may be the view that kept a stream's column from widening.
fn unblock_streams() -> Result<()> {
    for blocked in streams::blocked()? {
        // A stream that stays blocked is an error, which gives its lock back.
        locks::with_short_lock_timeout(|| stream::refuse_blocked(&stream::unblock(&blocked)?))?;
    }
    Ok(())
}

fn review_tables_mentioning(mentions: &[String]) -> Result<()> {
    if mentions.is_empty() {
        return Ok(());
    }
    let mut tables = Vec::new();
    for definition in definitions::all()? {
        if mentions.iter().any(|mention| definition.texts().any(|text| text.as_str().contains(mention))) {
            tables.push(definition.table);
        }
    }
    locks::review_unless_busy(&tables, |_| true)
}

/// A dropped relation may have been a reader, a source, or a partition of a source.
fn forget(command: &Command, dropped: &[Dropped]) -> Result<()> {
    let relations: Vec<Relation> = dropped.iter().map(|one| one.relation).collect();
    forget_readers(&relations)?;
    holders::forget(&relations)?;
    let dependencies = dependencies::readers_of(&relations)?;
    let emptied = journal::read(|journal| journal.emptied.clone());
    for source in dropped {
        let own = dependencies.iter().filter(|(_, read)| *read == source.relation);
        let readers: Vec<Relation> = own.map(|(reader, _)| *reader).collect();
        if !readers.is_empty() {
            break_readers(command, source, &readers)?;
        }
    }
    for log in Log::all()? {
        let hides_rows =
            |partition: &Dropped| partition.lineage.contains(&log.source) && !emptied.contains(&partition.relation);
        if relations.contains(&log.source) {
            log.drop()?;
        } else if dropped.iter().any(hides_rows) {
            log.mark_gap("had a partition dropped", None);
        }
    }
    journal::edit(|journal| journal.emptied.retain(|partition| !relations.contains(partition)));
    Ok(())
}

fn forget_readers(relations: &Vec<Relation>) -> Result<()> {
    let tables = definitions::among(relations)?;
    let streams = streams::among(relations)?;
    if tables.is_empty() && streams.is_empty() {
        return Ok(());
    }
    deadlock::retry(|| {
        let mut readers = Vec::new();
        for definition in &tables {
            pipeline::forget(definition)?;
            readers.push(definition.table);
        }
        for dropped in &streams {
            stream::retire(dropped)?;
            readers.push(dropped.view);
        }
        capture::forget_readers(&readers)
    })
}

/// For the readers that a dropped source leaves behind. Without `CASCADE`, the drop is refused instead.
///
/// PostgreSQL lets a table be dropped that only the text of a function names. So a reader whose own query still parses
/// does not hold up the drop.
fn break_readers(command: &Command, source: &Dropped, readers: &[Relation]) -> Result<()> {
    let mut through_functions = Vec::new();
    let mut direct = Vec::new();
    for definition in definitions::among(readers)? {
        if renames::parses(&definition)? { through_functions.push(definition) } else { direct.push(definition) }
    }
    if command.is_restricted_drop() {
        let mut needing = readers.to_vec();
        needing.retain(|reader| !through_functions.iter().any(|definition| definition.table == *reader));
        refuse_if_read(source.described.clone(), &needing)?;
    }
    dependencies::note_lost(source)?;
    for definition in direct {
        let cause = format!("{} was dropped", source.described);
        let error = Error::Broken { table: definition.table.to_string(), cause };
        pipeline::mark_broken(definition, &error)?;
    }
    for definition in through_functions {
        pipeline::review(definition)?;
    }
    Ok(())
}

fn refuse_if_read(dropped: String, readers: &[Relation]) -> Result<()> {
    // A restore drops what it is about to create again, in an order that knows nothing of readers.
    if readers.is_empty() || session::is_restoring() || citus::is_making_shell() {
        return Ok(());
    }
    // A foreign table holds up no drop on its server, and so neither does a fragment. Its next pull makes it again.
    let fragments = fragments::among(&readers.to_vec())?;
    let mut names = Vec::new();
    for &reader in readers.iter().filter(|reader| !fragments.contains(reader)) {
        names.push(holders::shown_as(reader)?.to_string());
    }
    if names.is_empty() { Ok(()) } else { Err(Error::StillRead { dropped, readers: names.join(", ") }) }
}

/// The columns that the command drops without `CASCADE`. A freshet table that is replaced loses its columns as if by
/// `CASCADE`.
fn restricted_drops(command: &Command) -> Vec<String> {
    if identity::is_restricted() {
        return Vec::new();
    }
    command.dropped_columns().into_iter().filter(|column| !column.cascades).map(|column| column.name).collect()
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

/// Refuses an `ALTER TABLE` that has dropped a column which a reader needs.
pub fn refuse_dropped_columns(
    command: &Command,
    table: Relation,
    readers: &[Relation],
    streams_losing_key: Vec<Relation>,
) -> Result<()> {
    let dropped = restricted_drops(command);
    if dropped.is_empty() || readers.is_empty() {
        return Ok(());
    }
    let mut needing = streams_losing_key;
    for definition in definitions::among(readers)? {
        if !definition.progress.failure_state.broken && pipeline::breakage(&definition)?.is_some() {
            needing.push(definition.table);
        }
    }
    refuse_if_read(format!("column {} of {}", dropped.join(", "), table.described()), &needing)
}
