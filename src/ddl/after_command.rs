//! The end of each command: lets logs, streams and definitions follow what it has done.

use super::binding::AffectedTable;
use super::journal::{self, Started};
use super::raw::{self, Command, Effect, Intent};
use super::renames::{self, NamedObject};
use super::{after_drop, citus, columns, locks, new_values, own_tables, partitions, swap};
use crate::capture::Log;
use crate::catalog::{self, definitions, dependencies, readers, row_security, system_catalogs};
use crate::error::Result;
use crate::pg::relation::{Relation, invalidation};
use crate::refresh::refill;
use crate::{pipeline, scd};
use std::collections::BTreeSet;

/// The event trigger on `ddl_command_end`.
pub fn after_command(command: &Command) -> Result<()> {
    if !catalog::is_installed() {
        return Ok(());
    }
    let all_started = take_started(command);
    let changed = command.changes().filter(|(table, _)| table.is_users());
    let effects = match &changed {
        Some((_, effects)) => effects.as_slice(),
        None => &[],
    };
    for started in all_started {
        follow_intent(command, &started, effects)?;
    }
    if command.names_object() {
        renames::follow_retaken_names(NamedObject::Any)?;
    }
    if command.defines_subscription() {
        catalog::guard_replicated_tables()?;
    }
    if command.creates_or_updates_extension() {
        citus::after_extension()?;
    }
    if command.alters_domain() {
        invalidation::invalidate_all();
    }
    if let Some((table, effects)) = changed {
        for effect in effects {
            follow_effect(table, effect)?;
        }
    }
    Ok(())
}

/// What was noted at the command's start.
fn take_started(command: &Command) -> Vec<Started> {
    if !journal::read(|journal| journal.started.contains_key(&command.id())) {
        return Vec::new();
    }
    journal::edit(|journal| journal.started.remove(&command.id())).unwrap_or_default()
}

fn follow_intent(command: &Command, started: &Started, effects: &[Effect]) -> Result<()> {
    match started.intent {
        Intent::Reshape(table) => after_reshape(command, table, started, effects),
        Intent::RenameColumn { table, ref from, ref to } => {
            for source in &started.sources {
                columns::follow_rename(source.log, from, to)?;
                citus::after_column_rename(source.log)?;
            }
            own_tables::follow_column_rename(table, from, to)?;
            own_tables::forget_fingerprint(table)?;
            review(&rename_in_readers(table, &started.affected)?)
        }
        Intent::Move(table) => {
            citus::after_rename(table)?;
            renames::apply(&started.affected)?;
            follow_taken_name(table)
        }
        Intent::ReplaceView(view) if locks::is_read(view)? => review(&locks::readers_of(&[view])?),
        Intent::RenameSchema(_) | Intent::Rename(_) => {
            renames::apply(&started.affected)?;
            swap::move_logs()?;
            renames::follow_retaken_names(NamedObject::Any)
        }
        Intent::ChangeType { of, .. } => {
            if let Some((old, new)) = command.renamed_label() {
                scd::follow_label(of, &old, &new)?;
            }
            renames::apply(&started.affected)?;
            outdate_readers_of_type(of)
        }
        Intent::ReplaceView(_) | Intent::Drop(_) => Ok(()),
    }
}

fn follow_effect(table: Relation, effect: Effect) -> Result<()> {
    match effect {
        Effect::Retyped { .. } => Ok(()),
        Effect::UnseenChanges(what) => {
            for log in Log::covering(table)? {
                log.mark_gap(what, None);
            }
            Ok(())
        }
        Effect::Created => {
            partitions::created(table)?;
            swap::note_successor(table)?;
            follow_taken_name(table)
        }
        Effect::PartitionAttached(partition) => partitions::attached(table, partition),
        Effect::PartitionDetached(partition) => {
            partitions::detached(table, partition)?;
            citus::after_detach(partition)
        }
        Effect::RowSecurity => row_security::follow(table),
        Effect::Triggers => partitions::check_triggers(table),
    }
}

/// After columns were added, dropped or retyped.
fn after_reshape(command: &Command, table: Relation, started: &Started, effects: &[Effect]) -> Result<()> {
    let added_back = refill::after_command(table)?;
    own_tables::refuse_changed_values(table, &started.checksums)?;
    let streams_losing_key = after_drop::streams_losing_key(command, table)?;
    for before in &started.sources {
        let source = before.log.source;
        let unlogged = columns::adapt(before.log, &before.columns, |old, new| {
            (old.is(new) && !is_converted(effects, &new.name)) || added_back.contains(&new.name) || source.is_empty()
        })?;
        let was_rewritten = before.files != raw::files_of(source);
        new_values::log(command, before.log, unlogged, was_rewritten)?;
    }

    if command.only_adds_columns() {
        // The tables that read this one are not locked. A new column matters only to those that were broken.
        let readers = rename_in_readers(table, &started.affected)?;
        return locks::review_unless_busy(&readers, |definition| definition.progress.failure_state.broken);
    }
    // The command may have rewritten a dynamic table's own rows.
    own_tables::forget_fingerprint(table)?;
    let readers = rename_in_readers(table, &started.affected)?;
    after_drop::refuse_dropped_columns(command, table, &readers, streams_losing_key)?;
    review(&readers)
}

/// Whether the command has computed the column's values anew, by more than a cast.
fn is_converted(effects: &[Effect], name: &String) -> bool {
    effects.iter().any(|effect| matches!(effect, Effect::Retyped { column, is_cast: false } if column == name))
}

/// Applies renames to the affected tables and to all that read this one, and gives those readers.
fn rename_in_readers(table: Relation, affected: &[AffectedTable]) -> Result<Vec<Relation>> {
    let readers = if locks::is_read(table)? { locks::readers_of(&table.tree())? } else { Vec::new() };
    renames::apply(affected)?;
    let mut others = readers.clone();
    others.retain(|reader| !affected.iter().any(|known| known.table == *reader));
    renames::apply_to(&others)?;
    Ok(readers)
}

/// The readers must be locked.
fn review(readers: &[Relation]) -> Result<()> {
    if readers.is_empty() {
        return Ok(());
    }
    for definition in definitions::among(readers)? {
        pipeline::review(definition)?;
    }
    Ok(())
}

/// The relation's name may be one that a source had until earlier in this transaction, or until it was dropped.
fn follow_taken_name(relation: Relation) -> Result<()> {
    swap::move_logs()?;
    renames::follow_retaken_names(NamedObject::Relation)?;
    let name = relation.name()?;
    // In the body of a function, the relation may now hide a source in a later schema of the search path.
    for source in BTreeSet::from_iter(dependencies::all_sources()?) {
        if source.name().is_ok_and(|own| own.name == name.name && own.schema != name.schema) {
            invalidation::invalidate(source);
        }
    }
    locks::review_unless_busy(&dependencies::waiting_for(&name)?, |_| true)
}

/// No row has changed with the type, but what a query makes of its values may have.
fn outdate_readers_of_type(of: u32) -> Result<()> {
    let mut holders = system_catalogs::relations_holding(of)?;
    holders.retain(|holder| holder.is_users());
    for reader in locks::readers_of(&holders)?.into_iter().chain(holders) {
        for subscription in readers::subscriptions_of(reader)? {
            if !subscription.needs_every_change {
                readers::outdate(reader, subscription.log.id, "a type that it reads was altered")?;
            }
        }
    }
    Ok(())
}
