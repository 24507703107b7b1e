//! A table that takes the name of a source takes its log too, which then gets the difference between the two.

use super::names::Binding;
use super::{columns, journal, locks, name_history};
use crate::capture::Log;
use crate::catalog::{readers, streams};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::stream;

/// Before these are renamed.
pub fn note_homes(sources: &[Relation]) -> Result<()> {
    for log in Log::among(sources)? {
        let name = log.source.name()?;
        journal::edit(|journal| journal.former_names.entry(log.id).or_default().push(name));
    }
    Ok(())
}

/// After a relation was created. It may be meant to take the place of a source that has been renamed.
pub fn note_successor(created: Relation) -> Result<()> {
    let (mut names, moved) = journal::read(|journal| {
        let names: Vec<_> = journal.bindings.values().flat_map(Binding::later_names).collect();
        let moved = journal.former_names.iter().filter(|(_, former_names)| !former_names.is_empty());
        (names, moved.map(|(&id, _)| id).collect::<Vec<_>>())
    });
    if !moved.is_empty() {
        let logs = Log::all()?.into_iter().filter(|log| moved.contains(&log.id));
        names.extend(logs.filter_map(|log| log.source.name().ok()));
    }
    if !names.is_empty() {
        journal::edit(|journal| journal.successors.extend(names.into_iter().map(|name| (name, created))));
    }
    Ok(())
}

/// Moves each log whose source has given up a name that stands for something again.
pub fn move_logs() -> Result<()> {
    for (id, mut former_names) in journal::read(|journal| journal.former_names.clone()) {
        let Some(log) = Log::all()?.into_iter().find(|log| log.id == id) else { continue };
        let Some(successor) = name_history::retrace_relation(&mut former_names, log.source) else { continue };
        former_names.pop();
        journal::edit(|journal| journal.former_names.insert(id, former_names));
        if log.source == successor {
            continue;
        }
        locks::lock_with_readers(log.source, true)?;
        successor.lock_tree(LockMode::AccessExclusive);
        let is_capturable = stream::hidden_changes(successor).is_none();
        if !is_capturable || transaction::try_or_none(|| take_over(log, successor))?.is_none() {
            columns::outdate(log, &format!("has lost its name to {}", successor.described()), |_| true)?;
        }
    }
    Ok(())
}

fn take_over(log: Log, successor: Relation) -> Result<()> {
    let (old, before, after) = (log.source, log.source.stored_columns(), successor.stored_columns());
    if !before.iter().all(|old| after.iter().any(|new| new.name == old.name && old.widens_to(new))) {
        columns::catch_up_histories(log)?;
    }
    let stream_key = columns::streams_on(log)?.into_iter().find_map(|it| it.key);
    let key = stream_key.or(streams::primary_key(old)?).unwrap_or_default();
    let moved = log.move_to(successor)?;
    columns::adapt(moved, &before, |_, _| true)?;
    readers::note_reshaped(log.id)?;
    moved.log_difference(old, &key)
}
