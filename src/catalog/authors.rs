//! Keeps an ordinary role's stored SQL from running as a superuser who merely came to own it.
//!
//! `pg_restore --no-owner` and `REASSIGN OWNED` change owners unseen. So a superuser's table, stream or task works only
//! if a superuser has vouched for it: by defining it, or by naming it in `ALTER ... OWNER TO`. A restore that keeps
//! owners gives that command for every object. So an object needs no record in the dump, unless it is to stay on hold.

use super::statements::{query, update};
use super::{holders, version};
use crate::error::{Error, Result};
use crate::pg::backend::{identity, session};
use crate::pg::relation::{Relation, invalidation};

/// Records the present owner as the author of a table, a stream or a task's anchor.
pub fn note(object: Relation) -> Result<()> {
    forget(object)?;
    update(
        "INSERT INTO freshet.authors
         SELECT $1, rolname, rolsuper FROM pg_class c JOIN pg_roles r ON r.oid = c.relowner WHERE c.oid = $1",
        &[&object],
    )
}

/// Gives a nameless author to each object that is on hold for lack of any, so that it is still on hold after a dump.
pub fn note_unknown() -> Result<()> {
    update(
        "INSERT INTO freshet.authors
         SELECT object, '', false FROM freshet.unvouched
         WHERE object IN (SELECT name FROM freshet.definitions UNION ALL SELECT name FROM freshet.stream_definitions
                          UNION ALL SELECT anchor FROM freshet.task_definitions
                          UNION ALL SELECT anchor FROM freshet.pipe_definitions)
           AND object NOT IN (SELECT object FROM freshet.authors)",
        &[],
    )
}

pub fn forget(object: Relation) -> Result<()> {
    // A catalog that awaits its update has no authors.
    if version::check().is_err() {
        return Ok(());
    }
    update("DELETE FROM freshet.authors WHERE object = $1", &[&object])
}

/// Refuses an object that a superuser owns and has not vouched for. `described` names it in the error.
pub fn check(object: Relation, described: impl FnOnce() -> String) -> Result<()> {
    if version::check().is_err() {
        return Ok(());
    }
    let mut remedies =
        query("SELECT remedy FROM freshet.unvouched WHERE object = $1", &[&object], |row| row.get("remedy"))?;
    match remedies.pop() {
        Some(remedy) => Err(Error::Unvouched { object: described(), remedy }),
        None => Ok(()),
    }
}

/// Handles the `ddl_command_end` event of a command that sets an owner. A restore sets owners before it loads freshet's
/// tables, so any relation may then turn out to be freshet's.
pub fn after_owner_set() -> Result<()> {
    if identity::is_restricted() {
        return Ok(());
    }
    let objects: Vec<Relation> = query(
        "SELECT c.oid::regclass AS object
         FROM pg_event_trigger_ddl_commands() command
         LEFT JOIN pg_type t ON (t.tableoid, t.oid) = (command.classid, command.objid)
         JOIN pg_class c ON c.oid = coalesce(t.typrelid, command.objid) JOIN pg_roles r ON r.oid = c.relowner
         WHERE $1 AND r.rolsuper AND c.relkind IN ('r', 'p', 'v', 'c')
            OR c.oid IN (SELECT name FROM freshet.definitions UNION ALL SELECT name FROM freshet.stream_definitions
                         UNION ALL SELECT anchor FROM freshet.task_definitions
                         UNION ALL SELECT anchor FROM freshet.pipe_definitions)",
        &[&session::is_restoring()],
        |row| row.get("object"),
    )?;
    for object in objects {
        note(object)?;
        holders::follow_owner(object)?;
        // PostgreSQL invalidates nothing if the owner stays the same.
        invalidation::invalidate(object);
    }
    Ok(())
}
