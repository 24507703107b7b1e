//! Refuses a call that is meant for another kind of table.

use crate::catalog::definitions::{Definition, TableKind};
use crate::error::{Error, Result};
use crate::options::Choice;

pub fn wrong_kind(definition: &Definition, call: &'static str) -> Error {
    let kind = if definition.kind == TableKind::Query { "dynamic table" } else { definition.kind.word() };
    Error::WrongKind { table: definition.table.to_string(), kind, call }
}

/// For a call that compares a table with its query. The rows of a snapshot or a history are not those of a query.
pub fn refuse_if_keeps_history(definition: &Definition, call: &'static str) -> Result<()> {
    if definition.kind.keeps_history() { Err(wrong_kind(definition, call)) } else { Ok(()) }
}
