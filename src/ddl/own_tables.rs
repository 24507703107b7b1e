//! DDL on the tables that freshet fills. What would corrupt one is refused, unless its next refresh can mend that.

use super::journal::Checksum;
use super::raw::{Command, Hazard, Intent};
use crate::catalog::builder_options::Options;
use crate::catalog::definitions::{self, Definition, TableKind};
use crate::catalog::{self, is_internal};
use crate::error::{Error, Result};
use crate::options::Choice;
use crate::pg::backend::{identity, session, spi};
use crate::pg::relation::{Relation, extension};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh;
use crate::rows::workspace;
use crate::sql::{Sql, sql};

const DETACH: &str = "freshet.detach() makes it a plain table.";
const LEAVE_OUT: &str = "Leave the schema freshet out of the command.";

fn described(definition: &Definition) -> String {
    let kind = if definition.kind == TableKind::Query { "dynamic table" } else { definition.kind.word() };
    format!("{kind} {}", definition.table)
}

/// Logs and the catalog are written below the executor, as plain heaps with plain indexes.
fn is_written_directly(table: Relation) -> bool {
    is_internal(table) && table.name().is_ok_and(|name| !name.name.starts_with("store_"))
}

/// Refuses a command that would do to one of freshet's tables what only a user's own table can bear.
pub fn refuse_hazards(command: &Command) -> Result<()> {
    for (table, hazard) in command.hazards() {
        // A restore has to make again whatever was dumped.
        if session::is_restoring() || !table.owner()?.is_held() {
            continue;
        }
        // The table may be a partition of a snapshot that was adopted.
        let definition = definitions::among(&table.lineage())?.pop();
        let (name, hint) = match &definition {
            Some(definition) => (described(definition), DETACH),
            None if is_internal(table) => (table.described(), LEAVE_OUT),
            None => continue,
        };
        if is_harmful(hazard, table, definition.as_ref()) {
            let (action, why) = explain(hazard, &name);
            return Err(Error::WouldCorrupt { action, why, hint });
        }
    }
    Ok(())
}

fn is_harmful(hazard: Hazard, table: Relation, definition: Option<&Definition>) -> bool {
    match hazard {
        Hazard::Unlogged | Hazard::Child | Hazard::Parent => true,
        // A rule applies to SQL only, and only versions are ever written with SQL.
        Hazard::InsteadRule => definition.is_some_and(|definition| definition.kind.keeps_history()),
        Hazard::RowTrigger | Hazard::ComputedIndex => is_written_directly(table),
        Hazard::AccessMethod => is_internal(table),
        // Versions may be corrected by hand, and so by a foreign key too.
        Hazard::WritingForeignKey => !definition.is_some_and(|definition| definition.kind.keeps_history()),
    }
}

/// What the command would do to the table of this name, and why that would corrupt it.
fn explain(hazard: Hazard, name: &str) -> (String, &'static str) {
    match hazard {
        Hazard::Unlogged => (format!("make {name} unlogged"), "a crash would empty it"),
        Hazard::Child => (
            format!("make {name} a partition or a child of another table"),
            "commands on the parent would change it unnoticed",
        ),
        Hazard::Parent => (format!("inherit from {name}"), "the child's rows would count as its own"),
        Hazard::InsteadRule => {
            (format!("create an INSTEAD rule on {name}"), "its refreshes would not record their versions")
        }
        Hazard::RowTrigger => (format!("create a row trigger on {name}"), "freshet's writes would not fire it"),
        Hazard::ComputedIndex => (
            format!("create a partial index or an index on an expression on {name}"),
            "freshet's writes would not keep it",
        ),
        Hazard::AccessMethod => (format!("change the access method of {name}"), "freshet writes it as a heap"),
        Hazard::WritingForeignKey => (
            format!("give {name} a foreign key with CASCADE, SET NULL or SET DEFAULT"),
            "only a refresh may change its rows",
        ),
    }
}

/// Only freshet adds and drops the columns of a table that holds a query's rows.
pub fn refuse_own_columns(command: &Command, table: Relation) -> Result<()> {
    if !command.adds_or_drops_columns() || identity::is_restricted() || session::is_restoring() {
        return Ok(());
    }
    for definition in definitions::among(&table.tree())? {
        if !definition.kind.keeps_history() {
            return Err(Error::OwnColumns(definition.table.to_string()));
        }
    }
    Ok(())
}

/// Logs and stores are read and written by the positions and types of their columns.
pub fn refuse_internal_columns(intent: &Intent) -> Result<()> {
    let (Intent::Reshape(table) | Intent::RenameColumn { table, .. }) = *intent else { return Ok(()) };
    if !is_internal(table) || identity::is_restricted() || session::is_restoring() || !table.owner()?.is_held() {
        return Ok(());
    }
    let name = table.name()?.name;
    if !name.starts_with("log_") && !name.starts_with("store_") {
        return Ok(());
    }
    let action = format!("alter the columns of {}", table.described());
    Err(Error::WouldCorrupt { action, why: "freshet keeps changes or state in them", hint: LEAVE_OUT })
}

/// freshet finds its own relations by their names. A holder also reads its hidden table by the names of its columns.
pub fn refuse_internal_names(command: &Command, intent: &Intent) -> Result<()> {
    let relation = match *intent {
        Intent::Move(relation) => Some(relation),
        Intent::Rename(_) => command.moved_composite_type(),
        Intent::RenameColumn { table, .. } if table.is_hidden() => Some(table),
        _ => None,
    };
    let Some(relation) = relation.filter(|&relation| is_found_by_name(relation)) else { return Ok(()) };
    let is_freshets_own = identity::is_restricted() || extension::is_in_script() || session::is_restoring();
    if is_freshets_own || !relation.owner()?.is_held() {
        return Ok(());
    }
    let action = format!("rename or move {} or its columns", relation.described());
    Err(Error::WouldCorrupt { action, why: "freshet finds them by their names", hint: LEAVE_OUT })
}

pub fn refuse_renaming_schema(intent: &Intent) -> Result<()> {
    if !matches!(intent, Intent::RenameSchema(name) if name == "freshet") {
        return Ok(());
    }
    let action = "rename the schema freshet".into();
    Err(Error::WouldCorrupt { action, why: "freshet finds its tables by their names", hint: LEAVE_OUT })
}

fn is_found_by_name(relation: Relation) -> bool {
    is_internal(relation) || relation.is_hidden()
}

/// For the columns of a freshet table that the command is about to narrow or convert. The table must be locked.
pub fn checksums(command: &Command, table: Relation) -> Result<Vec<Checksum>> {
    if command.only_adds_columns() || identity::is_restricted() || !definitions::exists(table)? {
        return Ok(Vec::new());
    }
    let mut checksums = Vec::new();
    for column in table.columns() {
        if command.may_change_values_of(&column) {
            let sum = checksum(table, &column.name)?;
            checksums.push(Checksum { column: column.name, sum });
        }
    }
    Ok(checksums)
}

/// Reads as the extension's owner, from whom no policy hides a row. `concat` runs no cast of a user's.
fn checksum(table: Relation, column: &str) -> Result<Option<String>> {
    let query = sql!(
        "SELECT concat(sum(num_nulls({column})), ' ', sum(hashtextextended(concat({column}) COLLATE \"C\", 0))) FROM {table}",
        column = Sql::name(column),
        table = table.name()?
    );
    let read = || workspace::with(None, |workspace| workspace.query(&query)?.first_text());
    spi::as_role(catalog::owner()?, || snapshot::with(SnapshotKind::Latest, read))
}

/// For after the command. A new type that keeps every value does no harm, and the next refresh sees to it.
pub fn refuse_changed_values(table: Relation, before: &[Checksum]) -> Result<()> {
    for Checksum { column, sum } in before {
        let is_there = table.columns().iter().any(|now| now.name == *column);
        if is_there && checksum(table, column)? != *sum {
            let definition = definitions::get(table)?;
            let hint = if definition.kind.keeps_history() {
                "Its columns follow those of its source. Correct old versions with UPDATE, or call freshet.detach()."
            } else {
                "Its columns have its query's types. Cast the column in the query, with or_replace => true."
            };
            let action = format!("retype column {column} of {}", described(&definition));
            return Err(Error::WouldCorrupt { action, why: "that would change its values", hint });
        }
    }
    Ok(())
}

/// For after a command on a table's triggers. Anyone may write to a dynamic table without its guard, so its next
/// refresh compares it with its query.
pub fn check_guard(table: Relation) -> Result<()> {
    if session::is_restoring() {
        return Ok(());
    }
    match definitions::find(table)? {
        Some(mut definition) if !refresh::is_guarded(&definition) => {
            definition.compiled_info.fingerprint = None;
            definition.save()
        }
        _ => Ok(()),
    }
}

/// Makes the next refresh of a freshet table compare all its rows with its query. Does nothing for another table.
pub fn forget_fingerprint(table: Relation) -> Result<()> {
    let Some(mut definition) = definitions::find(table)? else { return Ok(()) };
    definition.compiled_info.fingerprint = None;
    definition.save()
}

/// A dimension's options name the columns that have its keys and intervals.
pub fn follow_column_rename(table: Relation, from: &str, to: &str) -> Result<()> {
    let Some(mut definition) = definitions::find(table)? else { return Ok(()) };
    let Options::Dimension(options) = &mut definition.options else { return Ok(()) };
    options.rename_column(from, to);
    definition.save()
}
