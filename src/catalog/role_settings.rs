//! The settings of `ALTER ROLE ... SET` and `ALTER DATABASE ... SET`.

use super::statements::query;
use crate::error::Result;
use crate::pg::backend::identity::Role;

/// What a new session of the role gets in this database, each as `name=value`. A later one outranks an earlier one.
pub fn of(role: Role) -> Result<Vec<String>> {
    query(
        "SELECT setting FROM pg_db_role_setting, unnest(setconfig) AS setting
         WHERE setrole IN (0, $1::oid)
           AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
         ORDER BY setrole, setdatabase",
        &[&i64::from(role.id())],
        |row| row.get("setting"),
    )
}
