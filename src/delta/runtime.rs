//! What the rules need from the database.

use crate::error::Result;
use crate::physical::StateTable;
use crate::plan::{Col, Source};
use crate::sql::{Fragment, Sql};
use std::fmt;

/// Rows that the runtime holds until the refresh ends. SQL reads them by name, and the planner knows
/// their number.
#[derive(Clone, Debug)]
pub struct Rows {
    pub name: String,
    pub count: u64,
}

impl Rows {
    pub fn unless_empty(self) -> Option<Self> {
        (self.count > 0).then_some(self)
    }
}

impl Fragment for Rows {}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// What to do to a store. `old` are rows that were fetched from it.
#[derive(Clone, Copy)]
pub enum Edit<T> {
    /// Puts `new` in the place of `old`.
    Replace { old: T, new: T },
    /// Applies weighted rows. Those that it deletes are among `old`, or else are searched for.
    Apply { change: T, old: Option<T> },
}

impl<T> Edit<T> {
    pub fn old(self) -> Option<T> {
        match self {
            Self::Replace { old, .. } => Some(old),
            Self::Apply { old, .. } => old,
        }
    }

    pub fn try_map<U>(self, to: impl Fn(T) -> Result<U>) -> Result<Edit<U>> {
        Ok(match self {
            Self::Replace { old, new } => Edit::Replace { old: to(old)?, new: to(new)? },
            Self::Apply { change, old } => Edit::Apply { change: to(change)?, old: old.map(to).transpose()? },
        })
    }
}

/// Each method that gives rows takes the name to give them.
pub trait Runtime {
    /// The net pending change of some columns of a source.
    fn pending(&mut self, name: String, source: &Source, columns: &[(Col, String)]) -> Result<Rows>;

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows>;

    /// Weighted rows, without those that cancel in these columns. The others may be left out.
    fn consolidate(&mut self, name: String, columns: &[Col], rows: &Rows) -> Result<Rows>;

    /// Whether [`Self::write`] only works out the difference, and leaves the store as it is.
    fn is_preview(&self) -> bool;

    /// The clock of the last refresh, as SQL.
    fn last_clock(&self) -> Sql;

    /// Which of the first `columns` are NULL, for each combination that occurs. Gives up past `limit` of them.
    fn null_patterns(&mut self, rows: &Rows, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>>;

    /// The stored rows that have one of the given values of the store's key, or else all of them.
    fn fetch(&mut self, name: String, store: &StateTable, keys: Option<&Rows>) -> Result<Rows>;

    /// Each of the rows, with the other columns of the stored row that is identical in the columns of both, or
    /// else with NULLs. The stored rows count as fetched.
    fn complete(&mut self, name: String, store: &StateTable, rows: &Rows) -> Result<Rows>;

    /// Writes only what differs, and gives that difference if it has a name.
    fn write(&mut self, name: Option<String>, store: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>>;
}
