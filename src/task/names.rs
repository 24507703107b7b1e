//! Finding a task by name. Names are read and shown as those of tables are, but in a space of their own.

use super::raw::script;
use crate::catalog::named_locks;
use crate::catalog::tasks::{self, Task};
use crate::error::{Error, Result};
use crate::pg::ffi::text::readable_name;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use std::hash::{DefaultHasher, Hash, Hasher};

/// With its schema only if the search path would not find it.
pub fn shown(name: &QualifiedName) -> Result<String> {
    let short = unqualified(name);
    let is_found = find(&short)?.is_some_and(|it| it.name == *name);
    Ok(if is_found { short } else { qualified(name) })
}

/// A keyword needs no quotes, since a task's name is only ever passed as text.
fn unqualified(QualifiedName { name, .. }: &QualifiedName) -> String {
    let is_plain = |(index, c): (usize, char)| c.is_ascii_lowercase() || c == '_' || index > 0 && c.is_ascii_digit();
    if name.char_indices().all(is_plain) { name.clone() } else { readable_name(name).to_string() }
}

pub fn qualified(name: &QualifiedName) -> String {
    format!("{}.{}", readable_name(&name.schema), unqualified(name))
}

pub fn find(name: &str) -> Result<Option<Task>> {
    let (schemas, name) = script::search_for(name);
    tasks::named(&schemas, &name)
}

pub fn check_owner(task: &Task) -> Result<()> {
    let is_owner = task.anchor.owner()?.is_held();
    if is_owner { Ok(()) } else { Err(Error::NotOwner(format!("task {}", qualified(&task.name)))) }
}

/// A task that the caller controls.
pub fn owned(name: &str) -> Result<Task> {
    let task = find(name)?.ok_or_else(|| Error::NoSuchTask(name.into()))?;
    check_owner(&task).map(|()| task)
}

/// Locks a name, and gives the task that has it then.
pub fn lock(name: &QualifiedName, mode: LockMode) -> Result<Option<Task>> {
    let mut hasher = DefaultHasher::new();
    (&name.schema, &name.name).hash(&mut hasher);
    named_locks::task_name(hasher.finish() as u32).take(mode);
    tasks::named(&vec![name.schema.clone()], &name.name)
}

/// As [`owned`], with its name locked.
pub fn locked(name: &str, mode: LockMode) -> Result<Task> {
    let task = lock(&owned(name)?.name, mode)?.ok_or_else(|| Error::NoSuchTask(name.into()))?;
    check_owner(&task).map(|()| task)
}
