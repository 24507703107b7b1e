//! The start of each command: refuses what would corrupt a table, takes locks, and notes how things are.

use super::binding::{AffectedTable, Cause};
use super::journal::{self, SourceBefore, Started};
use super::locks::{self, ReaderScope};
use super::raw::{self, Command, Intent};
use super::{before_drop, bind, citus, columns, own_tables, swap, types};
use crate::capture::Log;
use crate::catalog::{self, dependencies, system_catalogs};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::refresh::refill;

/// The event trigger on `ddl_command_start`.
pub fn before_command(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    before_drop::before_any_command(command)?;
    own_tables::refuse_hazards(command)?;
    citus::before_going_columnar(command)?;
    let mut all_started = Vec::new();
    for intent in intents(command)? {
        own_tables::refuse_internal_columns(&intent)?;
        own_tables::refuse_internal_names(command, &intent)?;
        own_tables::refuse_renaming_schema(&intent)?;
        let mut started = Started { intent, sources: Vec::new(), affected: Vec::new(), checksums: Vec::new() };
        if let Some(table) = subject(&started.intent) {
            own_tables::refuse_own_columns(command, table)?;
            let scope = if may_lose(command, &started.intent) { ReaderScope::All } else { ReaderScope::Streams };
            let is_read = locks::before_changing(table, scope)?;
            // The name may have come to stand for another relation during the wait.
            if !intents(command)?.iter().any(|intent| subject(intent) == Some(table)) {
                return before_command(command);
            }
            started.checksums = own_tables::checksums(command, table)?;
            if is_read {
                if let Intent::Reshape(_) = started.intent {
                    types::before_reshaping(table)?;
                }
                note_source(command, table, &mut started)?;
            }
            if matches!(started.intent, Intent::RenameColumn { .. } | Intent::Move(_)) {
                started.affected.extend(bind::own_condition(table)?);
            }
            if let Intent::Reshape(_) = started.intent {
                refill::before_command(table);
            }
        } else {
            started.affected = match &started.intent {
                Intent::Drop(targets) => {
                    before_drop::save_rows(command, targets)?;
                    return types::before_drop(command, targets);
                }
                Intent::RenameSchema(schema) => before_schema_rename(schema)?,
                Intent::Rename(name) => bind::mentions(name, &[], Cause::AnyObject)?,
                Intent::ChangeType { renamed: Some(name), .. } => bind::mentions(name, &[], Cause::Label)?,
                Intent::ChangeType { renamed: None, .. } => Vec::new(),
                Intent::Reshape(_) | Intent::RenameColumn { .. } | Intent::Move(_) | Intent::ReplaceView(_) => continue,
            };
        }
        all_started.push(started);
    }
    if !all_started.is_empty() {
        journal::edit(|journal| journal.started.insert(command.id(), all_started));
    }
    Ok(())
}

/// All that the command is about to do. A change to the fields of a type changes the columns of its typed tables too.
fn intents(command: &Command) -> Result<Vec<Intent>> {
    let Some(intent) = command.intent() else { return Ok(Vec::new()) };
    let mut intents = Vec::new();
    if let Intent::ChangeType { of, .. } = intent {
        for table in system_catalogs::typed_tables(of)? {
            intents.extend(command.intent_for_typed(table));
        }
    }
    intents.push(intent);
    Ok(intents)
}

/// The relation that the command is about to lock against all others, if the current user may do that to it.
fn subject(intent: &Intent) -> Option<Relation> {
    let table = match *intent {
        Intent::Reshape(table) | Intent::RenameColumn { table, .. } => table,
        Intent::Move(relation) | Intent::ReplaceView(relation) => relation,
        _ => return None,
    };
    if table.has_rows() && table.is_users() && locks::is_owned(table) { Some(table) } else { None }
}

/// Whether a reader may lose a value or a name by the command.
fn may_lose(command: &Command, intent: &Intent) -> bool {
    !matches!(intent, Intent::Reshape(_)) || !command.only_adds_columns()
}

/// Prepares the logs and the readers of a relation that has readers, and notes them in `started`.
fn note_source(command: &Command, table: Relation, started: &mut Started) -> Result<()> {
    let parts = table.tree();
    let dropped = command.dropped_columns();
    let logs = match started.intent {
        Intent::Reshape(_) | Intent::RenameColumn { .. } => Log::among(&parts)?,
        _ => Vec::new(),
    };
    if may_lose(command, &started.intent) {
        for &log in &logs {
            columns::before_loss(log, &dropped)?;
        }
    }
    started.affected = match started.intent {
        Intent::Move(_) => {
            swap::note_former_names(&[table])?;
            bind::readers(&[table], &[table], Cause::Relation)?
        }
        Intent::RenameColumn { .. } => bind::readers(&parts, &[], Cause::Relation)?,
        _ if !dropped.is_empty() => bind::readers(&parts, &[], Cause::DroppedColumn)?,
        _ => Vec::new(),
    };
    for log in logs {
        let source = log.source;
        started.sources.push(SourceBefore { log, columns: source.stored_columns(), files: raw::files_of(source) });
    }
    Ok(())
}

fn before_schema_rename(schema: &str) -> Result<Vec<AffectedTable>> {
    let mut sources = dependencies::all_sources()?;
    sources.retain(|source| source.name().is_ok_and(|name| name.schema == schema));
    swap::note_former_names(&sources)?;
    bind::mentions(schema, &sources, Cause::AnyObject)
}
