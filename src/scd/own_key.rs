//! Checks that a snapshot or a history still has the columns of its key.

use crate::catalog::definitions::Definition;
use crate::error::{Error, Result};
use crate::query::Statement;
use crate::refresh::as_owner;
use crate::sql::{Sql, sql};

const UNDEFINED_COLUMN: &str = "42703";

/// A snapshot or a history would add a lost column of its key again, empty, and then take every key for a new one.
pub fn check_own_key(definition: &Definition) -> Result<()> {
    let has_past = definition.kind.keeps_history() && definition.progress.data_timestamp.is_some();
    let Some(versions) = definition.options.versions() else { return Ok(()) };
    if !has_past {
        return Ok(());
    }
    let key = Sql::list(&versions.key);
    let query = sql!("SELECT {key} FROM {table} AS source", key, table = definition.table.name()?);
    match as_owner(definition, || Statement::parse(query.as_str())) {
        Err(error) if error.sqlstate() == UNDEFINED_COLUMN => {
            let cause = format!("a column of its key was dropped or renamed: {error}");
            Err(Error::Broken { table: definition.table.to_string(), cause })
        }
        _ => Ok(()),
    }
}
