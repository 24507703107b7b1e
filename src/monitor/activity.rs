//! How far a running refresh or task has come.
//!
//! A process shows its stage in `pg_stat_activity`, where only its own role can read it. The owner of a table must also
//! see what a worker does with that table, so the stage is read here with the rights of the extension's owner.

use crate::catalog::{self, visibility::is_visible};
use crate::error::Result;
use crate::pg::backend::identity::Role;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;

#[derive(Default)]
pub struct Activity {
    /// The qualified name of the table in the stage. A table that is being created has no other name yet.
    pub name: Option<String>,
    pub stage: Option<String>,
    pub rows_written: Option<i64>,
    pub rows_to_write: Option<i64>,
    pub started_at: Option<Timestamp>,
}

/// `pg/backend/activity.rs` writes the comment that this reads.
const SHOWN: &str = r#"
    SELECT substring(comment FROM '(?:(?:"[^"]*")+|[^ ".:]+)[.](?:(?:"[^"]*")+|[^ ":]+)') AS name,
           substring(comment FROM '^[a-z]+') AS stage,
           substring(comment FROM '[(]([0-9]{1,18}) (?:of [0-9]+ )?rows written[)]$')::bigint AS rows_written,
           substring(comment FROM ' of ([0-9]{1,18}) rows written[)]$')::bigint AS rows_to_write,
           query_start AS started_at,
           pg_has_role($3::oid, usesysid, 'USAGE') OR pg_has_role($3::oid, 'pg_monitor', 'USAGE') AS may_see_process
    FROM pg_stat_get_activity($2), substring(query FROM '^/[*] freshet: (.*?) [*]/') comment
    WHERE EXISTS (SELECT FROM freshet.locks WHERE kind = 'activity' AND object = $1 AND locks.pid = $2)"#;

/// Gives `None` if the process is not at work on the object, or if the current role may not see the object's state.
pub fn activity(object: Relation, pid: i32) -> Result<Option<Activity>> {
    let role = i64::from(Role::current().id());
    let mut found = catalog::query(SHOWN, &[&object, &pid, &role], |row| {
        let activity = Activity {
            name: row.get("name")?,
            stage: row.get("stage")?,
            rows_written: row.get("rows_written")?,
            rows_to_write: row.get("rows_to_write")?,
            started_at: row.get("started_at")?,
        };
        Ok((activity, row.get::<Option<bool>>("may_see_process")? == Some(true)))
    })?;
    let Some((activity, may_see_process)) = found.pop() else { return Ok(None) };
    if !object.exists() {
        return Ok(may_see_process.then_some(activity));
    }
    if !is_visible(object) {
        return Ok(None);
    }
    // The stage may be that of another table, which a task or a function is refreshing.
    if activity.name != Some(object.to_string()) {
        return Ok(Some(Activity { started_at: activity.started_at, ..Activity::default() }));
    }
    Ok(Some(activity))
}
