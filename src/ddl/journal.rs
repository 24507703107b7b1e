//! What this transaction's DDL has done so far. A swap takes several commands, and only the last shows what the
//! first ones meant. Rolling back to a savepoint rolls this back too.

use super::columns::ColumnNotes;
use super::events::Started;
use super::names::Binding;
use crate::pg::relation::Relation;
use crate::pg::relation::dropped::Dropped;
use crate::pg::transaction::{self, SubXactId, TransactionEvent};
use crate::sql::QualifiedName;
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Clone, Default)]
pub struct Journal {
    /// The commands that are running, by their ids.
    pub started: BTreeMap<usize, Vec<Started>>,
    /// Until `sql_drop` has seen them.
    pub dropped: Vec<Dropped>,
    /// Partitions that are about to be dropped, and whose rows are logged as deleted.
    pub emptied: Vec<Relation>,
    /// By reader.
    pub bindings: BTreeMap<Relation, Binding>,
    /// By log: the names that its source has given up, from the first.
    pub former_names: BTreeMap<i32, Vec<QualifiedName>>,
    /// The relations that were created while a source had a name that it got in this transaction, each with that name.
    pub successors: Vec<(QualifiedName, Relation)>,
    /// By log.
    pub columns: BTreeMap<i32, ColumnNotes>,
}

thread_local! {
    /// As each open subtransaction that has written to it left it.
    static VERSIONS: RefCell<Vec<(SubXactId, Journal)>> = RefCell::default();
}

/// `look` must not run DDL.
pub fn read<T: Default>(look: impl FnOnce(&Journal) -> T) -> T {
    VERSIONS.with_borrow(|versions| versions.last().map(|(_, journal)| look(journal)).unwrap_or_default())
}

/// `change` must not run DDL.
pub fn edit<T>(change: impl FnOnce(&mut Journal) -> T) -> T {
    let level = transaction::level();
    VERSIONS.with_borrow_mut(|versions| {
        if versions.last().is_none_or(|(last, _)| *last != level) {
            versions.push((level, versions.last().map(|(_, journal)| journal.clone()).unwrap_or_default()));
        }
        let last = versions.len() - 1;
        change(&mut versions[last].1)
    })
}

pub fn on(event: TransactionEvent) {
    let _ = VERSIONS.try_with(|versions| {
        let Ok(mut versions) = versions.try_borrow_mut() else { return };
        match event {
            TransactionEvent::Committing => {}
            TransactionEvent::Ended => versions.clear(),
            TransactionEvent::LevelAborted { level } => versions.retain(|(own, _)| *own < level),
            TransactionEvent::LevelCommitted { level, parent } => {
                if let Some((_, journal)) = versions.pop_if(|(own, _)| *own >= level) {
                    versions.retain(|(own, _)| *own < parent);
                    versions.push((parent, journal));
                }
            }
        }
    });
}
