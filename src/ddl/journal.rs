//! What this transaction's DDL has done so far.
//!
//! A swap or a change of type takes several commands, and only the last shows what the first ones meant. So each
//! command leaves notes here. Rolling back to a savepoint rolls the notes back too: a subtransaction that writes gets
//! its own copy of the journal, which replaces its parent's if it commits. The bindings are in `bound_queries.rs`.

use super::binding::AffectedTable;
use super::name_history::Successor;
use super::raw::Intent;
use crate::capture::{Log, LogPoint};
use crate::pg::relation::dropped::Dropped;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::{self, SubXactId, TransactionEvent};
use crate::sql::QualifiedName;
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Journal {
    /// The commands that are running, by their ids.
    pub started: BTreeMap<usize, Vec<Started>>,
    /// The relations that have been dropped, until `sql_drop` has seen them.
    pub dropped: Vec<Dropped>,
    /// Partitions that are about to be dropped, and whose rows are logged as deleted.
    pub emptied: Vec<Relation>,
    /// By log: the names that its source has given up, from the first.
    pub former_names: BTreeMap<i32, Vec<QualifiedName>>,
    pub successors: Vec<Successor>,
    /// The former name of the last table that Citus has made a shard.
    pub awaited_shell: Option<QualifiedName>,
    /// By log.
    pub columns: BTreeMap<i32, ColumnNotes>,
}

/// How things were when a command started.
#[derive(Clone)]
pub struct Started {
    pub intent: Intent,
    /// The sources whose columns the command may change.
    pub sources: Vec<SourceBefore>,
    /// The tables in whose queries it may rename something.
    pub affected: Vec<AffectedTable>,
    /// For the columns of a freshet table whose values it may change.
    pub checksums: Vec<Checksum>,
}

/// A source as it was before a command.
#[derive(Clone)]
pub struct SourceBefore {
    pub log: Log,
    pub columns: Vec<Column>,
    /// The files that held its rows. A command that rewrites the table gives it others.
    pub files: Vec<u32>,
}

/// Stands for all the values of a column, as text.
#[derive(Clone)]
pub struct Checksum {
    pub column: String,
    pub sum: Option<String>,
}

/// What this transaction has done to the columns of one source.
#[derive(Clone, Default)]
pub struct ColumnNotes {
    /// The columns that it added, and that were NULL in every row then.
    pub gained: Vec<Column>,
    /// The name of a dropped column, with one of `gained` that had a value wherever the dropped one had.
    pub copies: Vec<(String, Column)>,
    pub lost: Vec<LostColumn>,
    /// The columns that it renamed, as they were.
    pub renamed: Vec<Column>,
    /// The names that renames have given, and that no column had before. Other columns may pass through them.
    pub temporary_names: Vec<String>,
    /// Whether a history has states in the log that it could not record first.
    pub has_lagging_history: bool,
}

/// A logged column that this transaction has dropped.
#[derive(Clone)]
pub struct LostColumn {
    pub column: Column,
    pub lost_at: LogPoint,
    /// Whether the log still holds its values for a column that takes its name.
    pub has_values: bool,
}

thread_local! {
    /// The journal as each open subtransaction that has written to it left it, the innermost last.
    static VERSIONS: RefCell<Vec<(SubXactId, Journal)>> = RefCell::default();
}

/// Gives the default if the transaction has no journal. `look` must not run DDL.
pub fn read<T: Default>(look: impl FnOnce(&Journal) -> T) -> T {
    VERSIONS.with_borrow(|versions| match versions.last() {
        Some((_, journal)) => look(journal),
        None => T::default(),
    })
}

/// May copy the journal, so a command that has nothing to note uses [`read`]. `change` must not run DDL.
pub fn edit<T>(change: impl FnOnce(&mut Journal) -> T) -> T {
    let level = transaction::level();
    VERSIONS.with_borrow_mut(|versions| {
        match versions.last() {
            Some((last_level, _)) if *last_level == level => {}
            Some((_, outer)) => versions.push((level, outer.clone())),
            None => versions.push((level, Journal::default())),
        }
        let last = versions.len() - 1;
        change(&mut versions[last].1)
    })
}

/// Edits the notes on one log's columns. A log that has notes is visited again before the commit.
pub fn edit_columns<T>(log: Log, change: impl FnOnce(&mut ColumnNotes) -> T) -> T {
    edit(|journal| change(journal.columns.entry(log.id).or_default()))
}

pub fn successors() -> Vec<Successor> {
    read(|journal| journal.successors.clone())
}

pub fn on(event: TransactionEvent) {
    // A backend that is exiting may have dropped the journal, or may be in the middle of an edit.
    let _ = VERSIONS.try_with(|versions| {
        let Ok(mut versions) = versions.try_borrow_mut() else { return };
        match event {
            TransactionEvent::Committing => {}
            TransactionEvent::Ended => versions.clear(),
            TransactionEvent::LevelAborted { level } => versions.retain(|(writer, _)| *writer < level),
            TransactionEvent::LevelCommitted { level, parent } => {
                if let Some((_, journal)) = versions.pop_if(|(writer, _)| *writer >= level) {
                    versions.retain(|(writer, _)| *writer < parent);
                    versions.push((parent, journal));
                }
            }
        }
    });
}
