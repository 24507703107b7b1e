//! Keeps the values of a column that the source loses, for the streams that have yet to deliver them.
//!
//! The log goes by the names of the source's columns, and another column may take a name. So the old values get a name
//! of their own in the log, and the stream's view reads them under that name. The name also says when the column went.
//!
//! Example: the row `(2, 20)` is pending when its column `v` is dropped. The log renames `v` to `freshet$kept$...`,
//! and the view selects `freshet$kept$... AS v`. The stream shows `(2, 20)`, and NULL in the rows of later changes.

use crate::capture::LogPoint;
use crate::catalog;
use crate::error::Result;

const PREFIX: &str = "freshet$kept$";

/// A new name for the values of a column that went at this point.
pub fn new_name(lost_at: LogPoint) -> Result<String> {
    let LogPoint { version, xid, sequence } = lost_at;
    Ok(format!("{PREFIX}{version:x}${xid:x}${sequence:x}${:x}", catalog::next_id()?))
}

/// When the column of this name went. `None` for a name that [`new_name`] did not make.
pub fn lost_at(name: &str) -> Option<LogPoint> {
    let mut numbers = name.strip_prefix(PREFIX)?.split('$').map(|number| i64::from_str_radix(number, 16).ok());
    let version = numbers.next()??;
    let xid = numbers.next()?? as u64;
    let sequence = numbers.next()??;
    Some(LogPoint { version, xid, sequence })
}
