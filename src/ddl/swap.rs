//! A table that takes the name of a source takes its log too, which then gets the difference between the two.
//!
//! Example: `orders` has `(1, 10)` and `(2, 20)`, and is renamed to `backup`. The journal notes the former name. Then
//! `rebuilt`, which has `(1, 10)` and `(2, 21)`, is renamed to `orders`. The triggers move to that table, and the log
//! gets an update from `(2, 20)` to `(2, 21)`.

use super::binding::Binding;
use super::locks::{self, ReaderScope};
use super::name_history::{self, Successor};
use super::{bound_queries, columns, journal, subscribers};
use crate::capture::Log;
use crate::catalog::{readers, streams};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use crate::stream;

/// For before these sources are renamed.
pub fn note_former_names(sources: &[Relation]) -> Result<()> {
    for log in Log::among(sources)? {
        let name = log.source.name()?;
        journal::edit(|journal| journal.former_names.entry(log.id).or_default().push(name));
    }
    Ok(())
}

/// A relation that has just been created may be meant to take the place of a source that has been renamed.
pub fn note_successor(created: Relation) -> Result<()> {
    let mut names: Vec<QualifiedName> =
        bound_queries::read(|bindings| bindings.values().flat_map(Binding::later_names).collect());
    let renamed_logs: Vec<i32> = journal::read(|journal| {
        journal.former_names.iter().filter(|(_, names)| !names.is_empty()).map(|(&log, _)| log).collect()
    });
    if !renamed_logs.is_empty() {
        for log in Log::all()?.into_iter().filter(|log| renamed_logs.contains(&log.id)) {
            names.extend(log.source.name().ok());
        }
    }
    for name in names {
        journal::edit(|journal| journal.successors.push(Successor { name, relation: created }));
    }
    Ok(())
}

/// Moves each log whose source has given up a name that stands for something again.
pub fn move_logs() -> Result<()> {
    for (id, mut former_names) in journal::read(|journal| journal.former_names.clone()) {
        let Some(log) = Log::all()?.into_iter().find(|log| log.id == id) else { continue };
        let Some(holder) = name_history::retrace_relation(&mut former_names, log.source, &journal::successors()) else {
            continue;
        };
        // The name that has been taken is the source's name again, and no former one.
        former_names.pop();
        journal::edit(|journal| journal.former_names.insert(id, former_names));
        if holder != log.source {
            move_log(log, holder)?;
        }
    }
    Ok(())
}

/// If the log cannot move, its readers are outdated, and the command goes on.
fn move_log(log: Log, successor: Relation) -> Result<()> {
    locks::lock_with_readers(log.source, ReaderScope::All)?;
    successor.lock_tree(LockMode::AccessExclusive);
    let is_capturable = stream::hidden_changes(successor).is_none();
    if is_capturable && transaction::try_or_none(|| take_over(log, successor))?.is_some() {
        return Ok(());
    }
    subscribers::outdate(log, &format!("has lost its name to {}", successor.described()), |_| true)
}

fn take_over(log: Log, successor: Relation) -> Result<()> {
    let old_source = log.source;
    let before = old_source.stored_columns();
    let after = successor.stored_columns();
    let keeps_columns = before.iter().all(|old| after.iter().any(|new| new.name == old.name && old.widens_to(new)));
    if !keeps_columns {
        subscribers::catch_up_histories(log)?;
    }
    let stream_key = subscribers::streams_on(log)?.into_iter().find_map(|stream| stream.key);
    let key = stream_key.or(streams::primary_key(old_source)?).unwrap_or_default();

    let moved = log.move_to(successor)?;
    // A column of the same name has the same values, as far as the difference does not say otherwise.
    columns::adapt(moved, &before, |_, _| true)?;
    readers::note_reshaped(log.id)?;
    moved.log_difference(old_source, &key)
}
