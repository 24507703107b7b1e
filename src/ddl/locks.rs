//! A refresh, or a read of a stream, locks the reader and then its sources. DDL that changes both must not hold
//! the source while it waits for the reader.

use crate::capture;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::{dependencies, named_locks, readers, streams};
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::{self, deadlock};
use crate::pipeline;

/// Runs no query, so it is all that unrelated DDL pays for.
pub fn is_read(table: Relation) -> Result<bool> {
    let sources = dependencies::all_sources()?;
    Ok(!sources.is_empty() && table.tree().iter().any(|part| sources.contains(part)))
}

/// The tables and streams that read these relations, in the order in which pipelines lock them.
pub fn readers_of(sources: &Vec<Relation>) -> Result<Vec<Relation>> {
    let mut readers: Vec<Relation> = dependencies::readers_of(sources)?.into_iter().map(|(reader, _)| reader).collect();
    readers.dedup();
    Ok(readers)
}

/// Locks a relation that is about to change, and tells whether it has readers. Until it is locked, a first one may come.
pub fn before_changing(source: Relation, with_tables: bool) -> Result<bool> {
    if !is_read(source)? {
        source.lock(LockMode::AccessExclusive);
    }
    let is_read = is_read(source)?;
    if is_read {
        lock_with_readers(source, with_tables)?;
    }
    Ok(is_read)
}

/// Locks a relation with its partitions, and the streams on them. `with_tables` keeps refreshes out as well.
pub fn lock_with_readers(source: Relation, with_tables: bool) -> Result<()> {
    let each_reader = |visit: &dyn Fn(Relation, bool) -> bool| -> Result<bool> {
        let readers = readers_of(&source.tree())?;
        let streams = streams::among(&readers)?;
        let kinds = readers.into_iter().map(|reader| (reader, streams.iter().any(|it| it.view == reader)));
        Ok(kinds.filter(|&(_, is_stream)| is_stream || with_tables).all(|(reader, is_stream)| visit(reader, is_stream)))
    };
    // The source comes first where that works, because a writer of it may be about to use a reader.
    let source_first = transaction::in_subtransaction(|| {
        source.lock_tree(LockMode::AccessExclusive);
        let are_free = each_reader(&|reader, is_stream| match is_stream {
            true => reader.try_lock(LockMode::AccessExclusive),
            false => named_locks::refresh(reader).try_take(LockMode::Exclusive),
        })?;
        if are_free { Ok(()) } else { Err(Error::internal("a reader is busy")) }
    });
    if !matches!(source_first, Err(Error::Internal(_))) {
        return source_first;
    }
    let lock = |reader: Relation, is_stream| {
        if is_stream {
            reader.lock(LockMode::AccessExclusive)
        } else {
            named_locks::refresh(reader).take(LockMode::Exclusive)
        }
        true
    };
    deadlock::in_any_order(|| {
        each_reader(&lock)?;
        source.lock_tree(LockMode::AccessExclusive);
        // Some may have come during the wait.
        each_reader(&lock).map(drop)
    })
}

/// For those of these that are the current user's readers. Once `DROP` has locked one, it cannot give way.
pub fn before_dropping(relations: &[Relation]) -> Result<()> {
    let mut drop_targets = readers::all()?;
    drop_targets.retain(|it| relations.contains(it) && it.owner().is_ok_and(|owner| owner.is_held()));
    drop_targets.sort();
    if drop_targets.is_empty() {
        return Ok(());
    }
    deadlock::retry(|| {
        drop_targets
            .iter()
            .filter(|it| it.kind() != RelationKind::View)
            .for_each(|&it| named_locks::refresh(it).take(LockMode::Exclusive));
        drop_targets.iter().try_for_each(|&it| lock_with_readers(it, true))?;
        drop_targets.iter().try_for_each(|&it| capture::lock_to_forget(it))
    })
}

/// For what is not worth making a command wait or fail.
pub fn with_short_lock_timeout<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match transaction::try_or_none(|| identity::with_settings(&["lock_timeout=100ms"], work)) {
        Err(error) if error.is_about_locks() => Ok(None),
        other => other,
    }
}

/// Reviews the tables that are not busy. The others find out at their next refresh.
pub fn review_if_prompt(tables: &[Relation], wanted: impl Fn(&Definition) -> bool) -> Result<()> {
    for table in definitions::among(tables)?.iter().filter(|it| wanted(it)).map(|it| it.table) {
        with_short_lock_timeout(|| {
            named_locks::refresh(table).take(LockMode::Exclusive);
            pipeline::review(definitions::get(table)?)
        })?;
    }
    Ok(())
}
