//! Creating, replacing, suspending and dropping tasks.

use super::names::{self, qualified};
use super::{graph, run, scheduled, statements};
use crate::catalog::tasks::{self, Body, Task};
use crate::catalog::{self, authors, named_locks};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction::check_writable;
use crate::pg::transaction::lock::LockMode;
use crate::sql::{QualifiedName, sql};

pub struct NewTask {
    pub name: String,
    /// Without its parents, which `after` names.
    pub body: Body,
    pub after: Vec<String>,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// Gives the name as `freshet.tasks` shows it.
pub fn create(creation: NewTask) -> Result<String> {
    check_writable("create_task")?;
    let name = Relation::new_name(&creation.name).map_err(|_| Error::InvalidOption {
        option: "name",
        value: creation.name.clone(),
        valid: "a name in a schema that is not temporary".into(),
    })?;
    let old = names::lock(&name, LockMode::Exclusive)?;
    match &old {
        Some(old) if creation.or_replace => names::check_owner(old)?,
        Some(_) if creation.if_not_exists => return names::shown(&name),
        Some(_) => return Err(Error::TaskExists(qualified(&name))),
        None => {}
    }
    let body = Body { after: graph::parents(&name, &creation.after)?, ..creation.body };
    body.schedule.as_deref().map(scheduled::parse_schedule).transpose()?;
    identity::with_settings(&body.settings, || statements::check(&qualified(&name), &body))?;
    let anchor = old.as_ref().map_or_else(|| create_anchor(&name.schema), |old| Ok(old.anchor))?;
    tasks::save(anchor, &name.name, &body)?;
    authors::note(anchor)?;
    if old.is_some() || !body.after.is_empty() {
        graph::check(anchor)?;
    }
    if let Some(schedule) = body.schedule.as_ref().filter(|_| !body.after.is_empty()) {
        let valid = "NULL for a task that runs after others, since the root of its graph has the schedule".into();
        return Err(Error::InvalidOption { option: "schedule", value: schedule.clone(), valid });
    }
    if old.is_none() && !body.is_manual() {
        let detail = "It does not run by itself until you call freshet.resume_task().";
        error::notice(format!("task {} is created suspended", qualified(&name)), detail.into());
    }
    old.map_or(Ok(()), |old| keep_state(&old, &body))?;
    names::shown(&name)
}

/// As the caller, who must therefore be allowed to create objects in the schema.
fn create_anchor(schema: &str) -> Result<Relation> {
    loop {
        let name = QualifiedName::new(schema, format!("freshet_task_{}", catalog::next_id()?));
        // A dump of some schemas only restores anchors without their tasks.
        if Relation::find(&name).is_none() {
            spi::execute(&sql!("CREATE TYPE {name} AS ()", name))?;
            spi::execute(&sql!("COMMENT ON TYPE {name} IS 'Stands for a task: see the view freshet.tasks.'", name))?;
            return Relation::get(&name);
        }
    }
}

/// A replaced task stays active or suspended, and a new schedule has missed no run.
fn keep_state(old: &Task, new: &Body) -> Result<()> {
    let is_same = (&old.body.schedule, &old.body.after, old.body.suspend_after_failures)
        == (&new.schedule, &new.after, new.suspend_after_failures);
    if is_same {
        return Ok(());
    }
    if old.active_since.is_some() { tasks::resume(old.anchor) } else { old.suspend() }
}

pub fn resume(name: &str) -> Result<()> {
    check_writable("resume_task")?;
    let task = names::locked(name, LockMode::Exclusive)?;
    run::check_author(&task)?;
    if !tasks::owner_may_connect(task.anchor)? {
        let report = scheduled::cannot_connect(&task)?.report();
        error::warn(report.message, &report.hint.unwrap_or_default());
    }
    if task.body.is_manual() {
        let detail =
            "Give it a schedule, a condition or after with or_replace => true, or call freshet.execute_task().";
        error::notice(format!("nothing starts task {}", qualified(&task.name)), detail.into());
    }
    if task.active_since.is_some() { Ok(()) } else { tasks::resume(task.anchor) }
}

pub fn suspend(name: &str) -> Result<()> {
    check_writable("suspend_task")?;
    names::locked(name, LockMode::Exclusive)?.suspend()
}

pub fn remove(name: &str, if_exists: bool) -> Result<()> {
    check_writable("drop_task")?;
    // The run comes first, since it may want the name to suspend its own task.
    let found = names::owned(name).and_then(|task| {
        named_locks::task(task.anchor).take(LockMode::Exclusive);
        names::locked(name, LockMode::Exclusive)
    });
    let task = match found {
        Err(Error::NoSuchTask(_)) if if_exists => return Ok(()),
        found => found?,
    };
    let children = graph::children(task.anchor)?;
    if !children.is_empty() {
        return Err(Error::TaskHasChildren { task: qualified(&task.name), children: children.join(", ") });
    }
    drop_task(task.anchor)
}

fn forget(anchor: Relation) -> Result<()> {
    named_locks::task(anchor).take(LockMode::Exclusive);
    tasks::delete(anchor)
}

fn drop_task(anchor: Relation) -> Result<()> {
    forget(anchor)?;
    catalog::execute(&sql!("DROP TYPE {name}", name = anchor.name()?))
}

/// Forgets the tasks that the current command took along with their schema or their owner.
pub fn forget_dropped() -> Result<()> {
    tasks::dropped()?.into_iter().try_for_each(forget)
}

/// For when the extension is about to go.
pub fn drop_anchors() -> Result<()> {
    tasks::all()?.iter().try_for_each(|task| drop_task(task.anchor))
}
