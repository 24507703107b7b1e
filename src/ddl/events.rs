//! The start and the end of each command, and the end of its transaction.

use super::names::{self, Cause};
use super::own_tables::{self, Checksum};
use super::raw::{self, Command, Effect, Intent};
use super::{columns, drop, journal, locks, partitions, swap, types};
use crate::capture::Log;
use crate::catalog::{self, definitions, dependencies, readers, row_security, system_catalogs};
use crate::error::Result;
use crate::pg::ffi::error::or_raise;
use crate::pg::relation::{Column, Relation, dropped, invalidation};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, TransactionEvent};
use crate::pipeline;

/// How things were when a command started.
#[derive(Clone)]
pub struct Started {
    intent: Intent,
    /// The logs that it concerns, with their sources' columns and files.
    logs: Vec<(Log, Vec<Column>, Vec<u32>)>,
    /// The tables whose queries it may rename something in.
    bound: Vec<names::AffectedTable>,
    /// For the columns of a freshet table whose values it may change.
    checksums: Vec<Checksum>,
}

/// Comes after capture's, so that it hears of a commit first.
pub fn init() {
    dropped::listen(|it| journal::edit(|journal| journal.dropped.push(it)));
    transaction::listen(|event| match event {
        TransactionEvent::Committing if journal::read(|it| !it.columns.is_empty()) && catalog::is_installed() => {
            or_raise(snapshot::with(SnapshotKind::Latest, columns::before_commit))
        }
        _ => journal::on(event),
    });
}

/// The relation that the command is about to lock against all others, if the current user may do that to it.
fn subject(intent: &Intent) -> Option<Relation> {
    let (Intent::Reshape(it) | Intent::RenameColumn { table: it, .. } | Intent::Move(it) | Intent::ReplaceView(it)) =
        *intent
    else {
        return None;
    };
    (it.has_rows() && it.is_users() && it.owner().is_ok_and(|owner| owner.is_held())).then_some(it)
}

pub fn before_command(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    drop::before_any(command)?;
    own_tables::refuse_hazards(command)?;
    let mut started = Vec::new();
    for intent in intents(command)? {
        own_tables::refuse_internal_columns(&intent)?;
        let mut checksums = Vec::new();
        let (logs, bound) = match (&intent, subject(&intent)) {
            (_, Some(table)) => {
                columns::refuse_own(command, table)?;
                let is_read = locks::before_changing(table, may_lose(command, &intent))?;
                // The name may have come to stand for another relation during the wait.
                if !intents(command)?.iter().any(|it| subject(it) == Some(table)) {
                    return before_command(command);
                }
                checksums = own_tables::checksums(command, table)?;
                let (logs, mut bound) =
                    if is_read { before_change(command, &intent, table)? } else { Default::default() };
                if matches!(intent, Intent::RenameColumn { .. } | Intent::Move(_)) {
                    bound.extend(names::bind_condition(table)?);
                }
                (logs, bound)
            }
            (Intent::Drop(drop_targets), _) => {
                return drop::before_drop(command, drop_targets)
                    .and_then(|()| types::before_drop(command, drop_targets));
            }
            (Intent::RenameSchema(schema), _) => (Vec::new(), before_schema_rename(schema)?),
            (Intent::Rename(name), _) => (Vec::new(), names::bind_mentions(name, &[], Cause::AnyObject)?),
            (Intent::ChangeType { renamed: Some(name), .. }, _) => {
                (Vec::new(), names::bind_mentions(name, &[], Cause::Label)?)
            }
            (Intent::ChangeType { .. }, _) => Default::default(),
            _ => continue,
        };
        started.push(Started { intent, logs, bound, checksums });
    }
    if !started.is_empty() {
        journal::edit(|journal| journal.started.insert(command.id(), started));
    }
    Ok(())
}

/// What is done to the fields of a type is done to the columns of its typed tables.
fn intents(command: &Command) -> Result<Vec<Intent>> {
    let intent = command.intent();
    let typed =
        if let Some(Intent::ChangeType { of, .. }) = intent { system_catalogs::typed_tables(of)? } else { Vec::new() };
    Ok(typed.into_iter().filter_map(|table| command.intent_for_typed(table)).chain(intent).collect())
}

/// Whether a reader may lose a value or a name by the command.
fn may_lose(command: &Command, intent: &Intent) -> bool {
    !matches!(intent, Intent::Reshape(_)) || !command.only_adds_columns()
}

fn before_schema_rename(schema: &str) -> Result<Vec<names::AffectedTable>> {
    let mut sources = dependencies::all_sources()?;
    sources.retain(|it| it.name().is_ok_and(|name| name.schema == schema));
    swap::note_homes(&sources)?;
    names::bind_mentions(schema, &sources, Cause::AnyObject)
}

type Notes = (Vec<(Log, Vec<Column>, Vec<u32>)>, Vec<names::AffectedTable>);

fn before_change(command: &Command, intent: &Intent, table: Relation) -> Result<Notes> {
    let parts = table.tree();
    let logs = match intent {
        Intent::Reshape(_) | Intent::RenameColumn { .. } => Log::among(&parts)?,
        _ => Vec::new(),
    };
    for &log in logs.iter().filter(|_| may_lose(command, intent)) {
        columns::before_loss(log, &command.dropped_columns())?;
    }
    let bound = match intent {
        Intent::Move(_) => {
            swap::note_homes(&[table]).and_then(|()| names::bind_readers(&[table], &[table], Cause::Relation))?
        }
        Intent::RenameColumn { .. } => names::bind_readers(&parts, &[], Cause::Relation)?,
        _ if !command.dropped_columns().is_empty() => names::bind_readers(&parts, &[], Cause::DroppedColumn)?,
        _ => Vec::new(),
    };
    Ok((logs.into_iter().map(|log| (log, log.source.stored_columns(), raw::files_of(log.source))).collect(), bound))
}

pub fn after_command(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    let is_started = journal::read(|it| it.started.contains_key(&command.id()));
    let started = is_started.then(|| journal::edit(|it| it.started.remove(&command.id()))).flatten();
    let changed = command.changes().filter(|(table, _)| table.is_users());
    for started in started.into_iter().flatten() {
        follow(command, started, changed.as_ref().map_or(&[], |(_, changes)| changes))?;
    }
    if command.names_object() {
        names::settle_retaken(true)?;
    }
    if command.alters_domain() {
        invalidation::invalidate_all();
    }
    let Some((table, changes)) = changed else { return Ok(()) };
    changes.into_iter().try_for_each(|change| match change {
        Effect::Retyped { .. } => Ok(()),
        Effect::Rows(what) => Log::covering(table).map(|logs| logs.iter().for_each(|log| log.mark_gap(what, None))),
        Effect::Created => {
            partitions::created(table)?;
            swap::note_successor(table)?;
            name_taken(table)
        }
        Effect::PartitionAttached(partition) => partitions::attached(table, partition),
        Effect::PartitionDetached(partition) => partitions::detached(table, partition),
        Effect::RowSecurity => row_security::follow(table),
        Effect::Triggers => partitions::check_triggers(table),
    })
}

fn follow(command: &Command, Started { intent, logs, bound, checksums }: Started, changes: &[Effect]) -> Result<()> {
    match intent {
        Intent::Reshape(table) => {
            own_tables::refuse_changed_values(table, &checksums)?;
            let is_replaced = |name: &String| {
                changes.iter().any(|it| matches!(it, Effect::Retyped { column, is_cast: false } if column == name))
            };
            let keyed = drop::streams_losing_key(command, table)?;
            for (log, before, files) in &logs {
                columns::reshaped(command, *log, before, *files != raw::files_of(log.source), is_replaced)?;
            }
            after_columns(command, table, &bound, !command.only_adds_columns(), keyed)
        }
        Intent::RenameColumn { table, from, to } => {
            logs.iter().try_for_each(|(log, ..)| columns::renamed(*log, &from, &to))?;
            own_tables::column_renamed(table, &from, &to)?;
            after_columns(command, table, &bound, true, Vec::new())
        }
        Intent::Move(table) => names::apply_renames(&bound).and_then(|()| name_taken(table)),
        Intent::ReplaceView(view) if locks::is_read(view)? => review(&locks::readers_of(&vec![view])?),
        Intent::RenameSchema(_) | Intent::Rename(_) => {
            names::apply_renames(&bound)?;
            swap::move_logs().and_then(|()| names::settle_retaken(true))
        }
        Intent::ChangeType { of, .. } => names::apply_renames(&bound).and_then(|()| type_changed(of)),
        Intent::ReplaceView(_) | Intent::Drop(_) => Ok(()),
    }
}

/// Unless the command `may_lose` values, it has not locked the tables that read this one.
fn after_columns(
    command: &Command,
    table: Relation,
    bound: &[names::AffectedTable],
    may_lose: bool,
    keyed: Vec<Relation>,
) -> Result<()> {
    // The command may have rewritten a dynamic table's own rows.
    if may_lose && let Some(mut definition) = definitions::find(table)? {
        definition.built.fingerprint = None;
        definition.save()?;
    }
    if !locks::is_read(table)? {
        return names::apply_renames(bound);
    }
    let readers = locks::readers_of(&table.tree())?;
    names::apply_renames(&names::with_others(bound, &readers))?;
    if !may_lose {
        return locks::review_if_prompt(&readers, |it| it.progress.failure_state.broken);
    }
    drop::refuse_columns(command, table, &readers, keyed)?;
    review(&readers)
}

fn review(readers: &[Relation]) -> Result<()> {
    definitions::among(readers)?.into_iter().try_for_each(pipeline::review)
}

/// The name may be one that a source had until earlier in this transaction, or until it was dropped.
fn name_taken(relation: Relation) -> Result<()> {
    swap::move_logs()?;
    names::settle_retaken(false)?;
    let waiting = dependencies::waiting_for(&relation.name()?)?;
    if waiting.is_empty() { Ok(()) } else { locks::review_if_prompt(&waiting, |_| true) }
}

/// No row has changed, but what a query makes of its values may have.
fn type_changed(of: u32) -> Result<()> {
    let mut holders = system_catalogs::relations_holding(of)?;
    holders.retain(|it| it.is_users());
    for reader in locks::readers_of(&holders)?.into_iter().chain(holders) {
        for it in readers::subscriptions_of(reader)?.iter().filter(|it| !it.needs_every_change) {
            readers::outdate(reader, it.log.id, "a type that it reads was altered")?;
        }
    }
    Ok(())
}
