//! Orders updates so that `ON UPDATE CASCADE` moves each referring row exactly once.
//!
//! A cascade finds the referring rows by the old value. Suppose that one row's key goes from 1 to 2, and another's from
//! 2 to 3. In that order, the second cascade would also catch the rows that the first has just moved to 2. So the
//! update that gives up a value must come before the update that takes it. Updates that trade values in a circle have
//! no such order.

use super::hash::{self, KeyColumn};
use super::table::Table;
use super::tid::Tid;
use crate::error::{Error, Result};
use crate::pg::ffi::layout::{self, Cells};
use crate::pg::ffi::memory::Scratch;
use crate::pg::relation::Index;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use pgrx::pg_sys::TupleTableSlot;
use std::collections::HashMap;

/// Where the two versions of an updated row are.
#[derive(Clone, Copy)]
pub(super) struct RowVersions {
    pub old: Tid,
    pub new: Tid,
}

/// Gives the positions of the updates, in the order in which their triggers must fire.
///
/// # Safety
/// This transaction has made the updates in the table, and both slots can hold the table's rows.
pub(super) unsafe fn order(
    table: &Table,
    updates: &[RowVersions],
    slots: [*mut TupleTableSlot; 2],
) -> Result<Vec<usize>> {
    let cascading = table.id().indexes_that_cascade_updates();
    if cascading.is_empty() {
        return Ok((0..updates.len()).collect());
    }
    let mut precedes: DiGraph<(), (), usize> = DiGraph::default();
    for _ in updates {
        precedes.add_node(());
    }
    for index in table.id().indexes().iter().filter(|index| cascading.contains(&index.relation)) {
        // SAFETY: promised by the caller.
        for (giver, taker) in unsafe { CascadingKey::of(table, index).handovers(updates, slots) } {
            precedes.add_edge(NodeIndex::new(giver), NodeIndex::new(taker), ());
        }
    }
    match toposort(&precedes, None) {
        Ok(sorted) => Ok(sorted.into_iter().map(NodeIndex::index).collect()),
        Err(_) => Err(Error::TradedCascadingKey(table.id().to_string())),
    }
}

struct CascadingKey<'a> {
    table: &'a Table,
    /// The place of each of the key's columns in the table's tuples.
    attributes: Vec<usize>,
    columns: Vec<KeyColumn>,
}

impl<'a> CascadingKey<'a> {
    fn of(table: &'a Table, index: &Index) -> Self {
        let mut columns = table.id().columns();
        columns.retain(|column| index.columns.iter().flatten().any(|name| *name == column.name));
        Self {
            table,
            attributes: columns.iter().map(|column| column.number as usize - 1).collect(),
            columns: columns.iter().map(KeyColumn::of).collect(),
        }
    }

    /// Each pair of different updates of which the first gives up the value that the second takes.
    ///
    /// # Safety
    /// As for [`order`].
    unsafe fn handovers(&self, updates: &[RowVersions], slots: [*mut TupleTableSlot; 2]) -> Vec<(usize, usize)> {
        let [old_slot, new_slot] = slots;
        let mut scratch = Scratch::new();
        let mut givers_by_hash: HashMap<i32, Vec<usize>> = HashMap::new();
        let mut handovers = Vec::new();
        // SAFETY: promised by the caller. Cells are used only while their slot holds their row.
        unsafe {
            for (giver, update) in updates.iter().enumerate() {
                scratch.run(|| {
                    let given_up = self.read(update.old, old_slot);
                    // No row refers to a key that has a NULL.
                    if !given_up.contains(&None) {
                        givers_by_hash.entry(self.hash(&given_up)).or_default().push(giver);
                    }
                });
            }
            for (taker, update) in updates.iter().enumerate() {
                scratch.run(|| {
                    let taken = self.read(update.new, new_slot);
                    for &giver in givers_by_hash.get(&self.hash(&taken)).into_iter().flatten() {
                        if giver != taker && self.are_equal(&self.read(updates[giver].old, old_slot), &taken) {
                            handovers.push((giver, taker));
                        }
                    }
                });
            }
        }
        handovers
    }

    /// # Safety
    /// The `tid` is that of a row of the table, and the slot can hold it.
    unsafe fn read(&self, tid: Tid, slot: *mut TupleTableSlot) -> Cells {
        // SAFETY: promised by the caller.
        unsafe {
            self.table.fetch_version(tid, slot);
            layout::from_slot(slot, self.attributes.iter().copied())
        }
    }

    /// # Safety
    /// The cells are of the key's columns.
    unsafe fn hash(&self, cells: &Cells) -> i32 {
        // SAFETY: promised by the caller.
        unsafe { hash::of_key(self.columns.iter().copied().zip(cells.iter().copied())) }
    }

    /// # Safety
    /// The cells are of the key's columns.
    unsafe fn are_equal(&self, first: &Cells, second: &Cells) -> bool {
        // SAFETY: promised by the caller.
        self.columns.iter().enumerate().all(|(index, column)| unsafe { column.equal(first[index], second[index]) })
    }
}
