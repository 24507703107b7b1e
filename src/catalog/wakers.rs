//! What loads the library after a restart, and so starts the scheduler. `sql/waking.sql` explains how.

use super::statements::{execute, finds_row, query};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::sql::{QualifiedName, sql};

fn names_on(table: Relation) -> Result<Vec<String>> {
    // The view `freshet.wakers` is missing from a catalog that awaits its update.
    let sql = "SELECT stxname::text AS name FROM pg_statistic_ext
               WHERE stxrelid = $1 AND stxnamespace = 'freshet'::regnamespace AND starts_with(stxname, 'wake_')";
    query(sql, &[&table], |row| row.get("name"))
}

/// Makes a query on the table start the scheduler.
pub fn attach(table: Relation, id: i32) -> Result<()> {
    if !names_on(table)?.is_empty() {
        return Ok(());
    }
    let mut name = format!("wake_{id}");
    // A dump without data leaves names behind whose numbers are given out again.
    while finds_row("SELECT FROM freshet.wakers WHERE name = $1", &[&name])? {
        name.push('_');
    }
    let name = QualifiedName::internal(name);
    execute(&sql!("CREATE STATISTICS {name} ON (freshet.wake()) FROM {table}", name, table = table.name()?))
}

pub fn detach(table: Relation) -> Result<()> {
    for name in names_on(table)? {
        execute(&sql!("DROP STATISTICS {name}", name = QualifiedName::internal(name)))?;
    }
    Ok(())
}

/// The tables that lack a waker, as those from an earlier release's dump do.
pub fn unattached() -> Result<Vec<Relation>> {
    let sql =
        "SELECT name FROM freshet.definitions d WHERE NOT EXISTS (SELECT FROM freshet.wakers WHERE relation = d.name)";
    query(sql, &[], |row| row.get("name"))
}

/// Creates the login trigger if it is missing, as it is after `pg_upgrade` from a version that has no such triggers.
pub fn ensure_login_trigger() -> Result<()> {
    let is_missing = "SELECT WHERE current_setting('server_version_num')::integer >= 170000
                      AND NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtfoid = 'freshet.wake_at_login'::regproc)";
    if !finds_row(is_missing, &[])? {
        return Ok(());
    }
    execute(&sql!(
        "CREATE EVENT TRIGGER freshet_login ON login EXECUTE FUNCTION freshet.wake_at_login();
         ALTER EVENT TRIGGER freshet_login ENABLE ALWAYS;
         ALTER EXTENSION freshet ADD EVENT TRIGGER freshet_login"
    ))
}
