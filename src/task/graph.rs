//! Keeps each graph of tasks free of cycles, and under one root.

use super::names::{self, qualified};
use crate::catalog::tasks::{self, Task};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use crate::timing::task_graph;
use std::collections::BTreeMap;

/// The anchors of the tasks that `child` is to run after. Those tasks cannot be dropped until the commit.
pub fn parents(child: &QualifiedName, after: &[String]) -> Result<Vec<Relation>> {
    let mut anchors = Vec::new();
    for name in after {
        if names::find(name)?.is_none() && Relation::new_name(name).as_ref() == Ok(child) {
            return Err(Error::TaskCycle(qualified(child)));
        }
        let anchor = names::locked(name, LockMode::Share)?.anchor;
        if !anchors.contains(&anchor) {
            anchors.push(anchor);
        }
    }
    Ok(anchors)
}

/// The names of the tasks that run directly after this one.
pub fn children(parent: Relation) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for task in tasks::all()? {
        if task.body.after.contains(&parent) {
            names.push(qualified(&task.name));
        }
    }
    Ok(names)
}

/// Checks a task whose parents have changed, and all the tasks that run after it.
pub fn check(changed: Relation) -> Result<()> {
    let tasks: BTreeMap<Relation, Task> = tasks::all()?.into_iter().map(|task| (task.anchor, task)).collect();
    let parents = |anchor| tasks.get(&anchor).map(|task| &task.body.after[..]).unwrap_or_default();
    let name = |anchor| tasks.get(&anchor).map(|task| qualified(&task.name)).unwrap_or_default();
    let runs_after_changed = |anchor| task_graph::ancestors(anchor, parents).contains(&changed);
    if runs_after_changed(changed) {
        return Err(Error::TaskCycle(name(changed)));
    }
    for &anchor in tasks.keys() {
        if anchor != changed && !runs_after_changed(anchor) {
            continue;
        }
        let mut roots: Vec<String> = task_graph::roots(anchor, parents).into_iter().map(name).collect();
        roots.sort();
        roots.dedup();
        if roots.len() > 1 {
            return Err(Error::SeveralRoots { task: name(anchor), roots: roots.join(" and ") });
        }
    }
    Ok(())
}
