//! The bindings that this transaction has made, by the table whose query is bound.
//!
//! They are a part of the journal, and a rollback to a savepoint undoes them too. But each reader of a source is bound
//! in a subtransaction of its own, so a copy for each subtransaction would take quadratic time. A change notes what it
//! has replaced instead.

use super::binding::Binding;
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, SubXactId, TransactionEvent};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Default)]
struct Bindings {
    current: BTreeMap<Relation, Binding>,
    /// The oldest first. Subtransaction ids rise, so those since a savepoint are the last ones.
    replaced: Vec<Replaced>,
}

struct Replaced {
    level: SubXactId,
    table: Relation,
    binding: Option<Binding>,
}

thread_local! {
    static BINDINGS: RefCell<Bindings> = RefCell::default();
}

impl Bindings {
    /// Gives the binding that the table had.
    fn put(&mut self, table: Relation, binding: Option<Binding>) -> Option<Binding> {
        match binding {
            Some(binding) => self.current.insert(table, binding),
            None => self.current.remove(&table),
        }
    }

    fn roll_back(&mut self, level: SubXactId) {
        while let Some(Replaced { table, binding, .. }) = self.replaced.pop_if(|replaced| replaced.level >= level) {
            self.put(table, binding);
        }
    }
}

pub fn get(table: Relation) -> Option<Binding> {
    BINDINGS.with_borrow(|bindings| bindings.current.get(&table).cloned())
}

pub fn set(table: Relation, binding: Option<Binding>) {
    BINDINGS.with_borrow_mut(|bindings| {
        let binding = bindings.put(table, binding);
        bindings.replaced.push(Replaced { level: transaction::level(), table, binding });
    });
}

/// `look` must not run DDL.
pub fn read<T>(look: impl FnOnce(&BTreeMap<Relation, Binding>) -> T) -> T {
    BINDINGS.with_borrow(|bindings| look(&bindings.current))
}

pub fn on(event: &TransactionEvent) {
    // A backend that is exiting may have dropped the bindings, or may be in the middle of a change.
    let _ = BINDINGS.try_with(|bindings| {
        let Ok(mut bindings) = bindings.try_borrow_mut() else { return };
        match *event {
            TransactionEvent::Ended => *bindings = Bindings::default(),
            TransactionEvent::LevelAborted { level } => bindings.roll_back(level),
            TransactionEvent::Committing | TransactionEvent::LevelCommitted { .. } => {}
        }
    });
}
