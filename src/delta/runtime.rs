//! What the rules need from the database. `refresh/` carries that out, and `explain.rs` only writes it down.

use crate::error::Result;
use crate::physical::{Arranged, Lookup, Program, StateTable};
use crate::plan::{Col, NodeId, Source};
use crate::sql::{Fragment, Sql, sql};
use std::fmt;

/// Rows that the runtime holds until the refresh ends. SQL reads them by name, and the planner knows their number.
#[derive(Clone, Debug)]
pub struct Rows {
    pub name: String,
    pub count: u64,
}

impl Rows {
    pub fn unless_empty(self) -> Option<Self> {
        if self.count == 0 { None } else { Some(self) }
    }

    pub(super) fn as_query(&self) -> Sql {
        sql!("TABLE {rows}", rows = self)
    }
}

impl Fragment for Rows {}

impl fmt::Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// What to do to a state table. `old` are rows that were fetched from it.
#[derive(Clone, Copy)]
pub enum Edit<T> {
    /// Puts `new` in the place of `old`.
    Replace { old: T, new: T },
    /// Applies weighted rows. The rows to delete are among `old`, or are searched for if there is no `old`.
    Apply { change: T, old: Option<T> },
}

impl<T> Edit<T> {
    pub fn old(self) -> Option<T> {
        match self {
            Self::Replace { old, .. } => Some(old),
            Self::Apply { old, .. } => old,
        }
    }

    /// The same edit, with its rows in another form.
    pub fn try_map<U>(self, convert: impl Fn(T) -> Result<U>) -> Result<Edit<U>> {
        Ok(match self {
            Self::Replace { old, new } => Edit::Replace { old: convert(old)?, new: convert(new)? },
            Self::Apply { change, old } => Edit::Apply { change: convert(change)?, old: old.map(convert).transpose()? },
        })
    }
}

/// How a lookup finds its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Served {
    /// By an index, or by a scan of very few rows.
    Directly,
    /// Its node has just got an arrangement, which holds the node's rows after the change.
    ByNewArrangement,
    /// By a scan that grows with the table. A preview, for one, can build nothing.
    ByLongScan,
}

/// Each method that gives rows takes the name to give them.
pub trait Runtime {
    /// The pending change of some columns of a source, without the rows that cancel.
    fn pending(&mut self, name: String, source: &Source, columns: &[(Col, String)]) -> Result<Rows>;

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows>;

    /// The weighted rows, without those that cancel in these columns. The other columns may be left out.
    fn consolidate(&mut self, name: String, columns: &[Col], rows: &Rows) -> Result<Rows>;

    /// Adds the rows to those that have this name, if any have it yet. Gives them all.
    fn append(&mut self, name: String, rows: &Rows) -> Result<Rows>;

    /// The next rows of a set that nothing else reads, up to the first whose last column is not 0. Also gives that
    /// column's value, which is a `bigint` or NULL.
    fn take_run(&mut self, name: String, rows: &Rows) -> Result<(Rows, Option<i64>)>;

    /// Whether a loop is to go back to the step of this name. An explanation shows each step only once.
    fn repeats(&mut self, step: &str) -> Result<bool>;

    /// Whether [`Self::write`] only works out the difference, and leaves the table as it is. A live view does that.
    fn is_preview(&self) -> bool;

    /// The clock of the last refresh, as SQL.
    fn last_clock(&self) -> Sql;

    /// Makes this refresh's clock the last clock of the next refresh, even if this one writes nothing else.
    fn record_clock(&mut self) {}

    /// The nodes that have an arrangement.
    fn arranged(&mut self, program: &Program) -> Result<Arranged>;

    /// Builds the index or the arrangement that the lookup needs, if it needs one.
    fn serve(&mut self, program: &Program, arranged: &Arranged, lookup: &Lookup) -> Result<Served>;

    /// About how many rows the table has. This reads none of them.
    fn estimated_rows(&self, table: &StateTable) -> Result<f64>;

    /// Each combination of NULLs that the rows have in their first `columns`, unless there are more than `limit`.
    fn null_patterns(&mut self, rows: &Rows, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>>;

    /// The stored rows that have one of these values of the table's key. Without `keys`, all the stored rows.
    fn fetch(&mut self, name: String, table: &StateTable, keys: Option<&Rows>) -> Result<Rows>;

    /// A left join of the rows to the table: each row gets the other columns of the stored row that is identical in
    /// the columns that both have. The stored rows count as fetched.
    fn complete(&mut self, name: String, table: &StateTable, rows: &Rows) -> Result<Rows>;

    /// Writes the query's rows straight to the table, if that is new. Gives their number if it did.
    fn fill(&mut self, _table: &StateTable, _query: &Sql) -> Result<Option<u64>> {
        Ok(None)
    }

    /// For the profile: what follows is done for this operator.
    fn work_for(&mut self, _id: NodeId) {}

    /// For the profile: the operator's rows have been computed, and are so many.
    fn note_computed(&mut self, _id: NodeId, _rows: u64) {}

    /// For the profile: the last query has computed the operator's rows, and grouped them. This column of the `groups`
    /// counts them.
    fn note_grouped(&mut self, _id: NodeId, _groups: &Rows, _column: &str) -> Result<()> {
        Ok(())
    }

    /// Writes only the rows that differ. If there is a `name`, gives that difference as weighted rows.
    fn write(&mut self, name: Option<String>, table: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>>;
}
