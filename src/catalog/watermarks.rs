//! How far each log is known to be empty, for a backend that has not trimmed it before. A watermark only saves work, so
//! an old one will do, and a dump has none.
//!
//! A catalog that awaits its update lacks the table.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::statements::{latest, update};
use crate::error::Result;
use crate::frontier::Frontier;
use crate::pg::relation::Relation;

pub fn of(log_table: Relation) -> Result<Option<Frontier>> {
    let Ok(watermarks) = table("watermarks") else { return Ok(None) };
    latest(|| by_key::last(watermarks, ("log", &log_table), |row| row.get::<String>("frontier")?.parse()))
}

/// Does nothing while another transaction is saving one.
pub fn save(log_table: Relation, frontier: &Frontier) -> Result<()> {
    let Ok(watermarks) = table("watermarks") else { return Ok(()) };
    let key: ColumnValue = ("log", &log_table);
    latest(|| {
        if by_key::delete_unless_busy(watermarks, key)? {
            by_key::insert(watermarks, &[key, ("frontier", &frontier.to_string())])?;
        }
        Ok(())
    })
}

pub fn forget(log_table: Relation) -> Result<()> {
    if table("watermarks").is_err() {
        return Ok(());
    }
    update("DELETE FROM freshet.watermarks WHERE log = $1", &[&log_table])
}
