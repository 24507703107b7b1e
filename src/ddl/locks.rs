//! A refresh, or a read of a stream, locks the reader and then its sources. DDL that changes both must not hold
//! the source while it waits for the reader.

use crate::capture;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::{dependencies, named_locks, readers, streams};
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::relation::{Kind, Relation};
use crate::pg::transaction::lock::Mode;
use crate::pg::transaction::{self, deadlock};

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
        source.lock(Mode::Alone);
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
    let source_first = transaction::attempt(|| {
        source.lock_tree(Mode::Alone);
        let are_free = each_reader(&|reader, is_stream| match is_stream {
            true => reader.try_lock(Mode::Alone),
            false => named_locks::refresh(reader).try_take(Mode::Exclusive),
        })?;
        if are_free { Ok(()) } else { Err(Error::internal("a reader is busy")) }
    });
    if !matches!(source_first, Err(Error::Internal(_))) {
        return source_first;
    }
    let lock = |reader: Relation, is_stream| {
        if is_stream {
            reader.lock(Mode::Alone)
        } else {
            named_locks::refresh(reader).take(Mode::Exclusive)
        }
        true
    };
    deadlock::in_any_order(|| {
        each_reader(&lock)?;
        source.lock_tree(Mode::Alone);
        // Some may have come during the wait.
        each_reader(&lock).map(drop)
    })
}

/// For those of these that are the current user's readers. Once `DROP` has locked one, it cannot give way.
pub fn before_dropping(relations: &[Relation]) -> Result<()> {
    let mut doomed = readers::all()?;
    doomed.retain(|it| relations.contains(it) && it.owner().is_ok_and(|owner| owner.is_held()));
    doomed.sort();
    if doomed.is_empty() {
        return Ok(());
    }
    deadlock::attempt(|| {
        doomed
            .iter()
            .filter(|it| it.kind() != Kind::View)
            .for_each(|&it| named_locks::refresh(it).take(Mode::Exclusive));
        doomed.iter().try_for_each(|&it| lock_with_readers(it, true))?;
        doomed.iter().try_for_each(|&it| capture::lock_to_forget(it))
    })
}

/// For what is not worth making a command wait or fail.
pub fn if_prompt<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match transaction::if_possible(|| identity::with_settings(&["lock_timeout=100ms"], work)) {
        Err(error) if error.is_about_locks() => Ok(None),
        other => other,
    }
}

/// Reviews the tables that are not busy. The others find out at their next refresh.
pub fn review_if_prompt(tables: &[Relation], wanted: impl Fn(&Definition) -> bool) -> Result<()> {
    for table in definitions::among(tables)?.iter().filter(|it| wanted(it)).map(|it| it.table) {
        if_prompt(|| {
            named_locks::refresh(table).take(Mode::Exclusive);
            definitions::get(table)?.review()
        })?;
    }
    Ok(())
}
