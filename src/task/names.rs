//! Finding a task by name. Names are read and shown as those of tables are, but in a space of their own.

use super::raw::script;
use crate::catalog::named_locks;
use crate::catalog::tasks::{self, Task};
use crate::error::{Error, Result};
use crate::pg::ffi::text::readable_name;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use std::hash::{DefaultHasher, Hash, Hasher};

/// The name as users see it. It has its schema only if the search path would not find the task.
pub fn shown(name: &QualifiedName) -> Result<String> {
    let short = unqualified(name);
    let is_found = find(&short)?.is_some_and(|task| task.name == *name);
    Ok(if is_found { short } else { qualified(name) })
}

/// A keyword needs no quotes, since a task's name is only ever passed as text.
fn unqualified(QualifiedName { name, .. }: &QualifiedName) -> String {
    let has_plain_characters = name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_'));
    let starts_with_digit = name.starts_with(|character: char| character.is_ascii_digit());
    if has_plain_characters && !starts_with_digit { name.clone() } else { readable_name(name).to_string() }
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

/// Finds a task, and checks that the caller has the rights of its owner.
pub fn owned(name: &str) -> Result<Task> {
    let task = find(name)?.ok_or_else(|| Error::NoSuchTask(name.into()))?;
    check_owner(&task)?;
    Ok(task)
}

/// Locks a name, and gives the task that has it then.
pub fn lock(name: &QualifiedName, mode: LockMode) -> Result<Option<Task>> {
    let mut hasher = DefaultHasher::new();
    (&name.schema, &name.name).hash(&mut hasher);
    named_locks::task_name(hasher.finish() as u32).take(mode);
    tasks::named(&vec![name.schema.clone()], &name.name)
}

/// Like [`owned`], but also locks the task's name.
pub fn locked(name: &str, mode: LockMode) -> Result<Task> {
    let found = owned(name)?;
    // The task may have been dropped or replaced while this waited for the lock.
    let task = lock(&found.name, mode)?.ok_or_else(|| Error::NoSuchTask(name.into()))?;
    check_owner(&task)?;
    Ok(task)
}
