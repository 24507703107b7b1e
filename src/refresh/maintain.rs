//! Snapshots and histories share locks, pipelines and the scheduler with dynamic tables. Their rows are
//! not those of a query, so a keeper installs and refreshes them.

use super::compile::Compiled;
use super::install::ReadyTable;
use super::review::Renames;
use super::table::Request;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::refreshes::RefreshOutcome;
use crate::error::{Error, Result};
use crate::options::Choice;
use crate::pg::backend::time::Timestamp;
use crate::query::OutputColumn;
use std::cell::RefCell;

/// Each method is called with the table's refresh lock.
pub trait Maintainer {
    /// Makes `sql` fit the columns that the source has now, and saves it, before it is compiled.
    fn follow_source(&self, definition: &mut Definition) -> Result<()>;

    /// Carries renames that `sql` has followed over to the options. Gives the table's columns to rename.
    fn follow_names(&self, definition: &mut Definition, renames: &Renames) -> Result<Vec<(String, String)>>;

    /// Finds the table broken if the source, whose query has these columns, lacks one that an argument names.
    fn check_columns(&self, definition: &Definition, columns: &[OutputColumn]) -> Result<()>;

    /// Makes the table's columns and subscriptions fit, at creation and whenever `ReadyTable::reinstalled`
    /// will give a reason. The caller records the dependencies.
    fn install(&self, definition: &Definition, compiled: &Compiled) -> Result<()>;

    /// Runs under the pipeline's snapshot. It moves the frontier, and records its progress and outcome.
    fn refresh(&self, prepared: &mut ReadyTable, request: Request, data_timestamp: Timestamp)
    -> Result<RefreshOutcome>;
}

thread_local! {
    static KEEPERS: RefCell<Vec<(TableKind, &'static dyn Maintainer)>> = RefCell::default();
}

pub fn register(kind: TableKind, keeper: &'static dyn Maintainer) {
    KEEPERS.with_borrow_mut(|keepers| keepers.push((kind, keeper)));
}

pub fn of(definition: &Definition) -> Option<&'static dyn Maintainer> {
    KEEPERS.with_borrow(|keepers| keepers.iter().find(|(kind, _)| *kind == definition.kind).map(|(_, it)| *it))
}

pub fn wrong_kind(definition: &Definition, call: &'static str) -> Error {
    let kind = if definition.kind == TableKind::Query { "dynamic table" } else { definition.kind.word() };
    Error::WrongKind { table: definition.table.to_string(), kind, call }
}

/// For what compares a table with its query.
pub fn refuse_record(definition: &Definition, call: &'static str) -> Result<()> {
    if definition.kind.keeps_history() { Err(wrong_kind(definition, call)) } else { Ok(()) }
}
