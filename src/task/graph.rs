//! Keeps each graph of tasks free of cycles, and under one root.

use super::names::{self, qualified};
use crate::catalog::tasks::{self, Task};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use crate::timing::attempts;
use std::collections::{BTreeMap, BTreeSet};

/// The anchors of the tasks that `child` is to run after. They cannot be dropped until the commit.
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
    Ok(tasks::all()?.iter().filter(|it| it.body.after.contains(&parent)).map(|it| qualified(&it.name)).collect())
}

/// Checks the graph below a task whose parents have changed.
pub fn check(changed: Relation) -> Result<()> {
    let all: BTreeMap<Relation, Task> = tasks::all()?.into_iter().map(|it| (it.anchor, it)).collect();
    let parents = |anchor| all.get(&anchor).map_or(&[][..], |it| &it.body.after);
    let name = |anchor: &Relation| all.get(anchor).map(|it| qualified(&it.name)).unwrap_or_default();
    if attempts::ancestors(changed, parents).contains(&changed) {
        return Err(Error::TaskCycle(name(&changed)));
    }
    for &task in all.keys().filter(|&&it| it == changed || attempts::ancestors(it, parents).contains(&changed)) {
        let roots: BTreeSet<String> = attempts::roots(task, parents).iter().map(name).collect();
        if roots.len() > 1 {
            return Err(Error::SeveralRoots { task: name(&task), roots: Vec::from_iter(roots).join(" and ") });
        }
    }
    Ok(())
}
