//! Walks upward in a graph of tasks. `parents` gives the tasks that one runs directly after.

use std::collections::BTreeSet;

/// The tasks that this one runs after, directly or not. A task in a cycle is its own ancestor.
pub fn ancestors<'a, Id: Ord + Copy + 'a>(id: Id, parents: impl Fn(Id) -> &'a [Id]) -> BTreeSet<Id> {
    let mut found = BTreeSet::new();
    let mut unvisited = parents(id).to_vec();
    while let Some(next) = unvisited.pop() {
        if found.insert(next) {
            unvisited.extend(parents(next));
        }
    }
    found
}

/// The task's ancestors that have no parents.
pub fn roots<'a, Id: Ord + Copy + 'a>(id: Id, parents: impl Fn(Id) -> &'a [Id]) -> Vec<Id> {
    ancestors(id, &parents).into_iter().filter(|&ancestor| parents(ancestor).is_empty()).collect()
}
