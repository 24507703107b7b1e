//! Adds, drops and retypes columns of one of freshet's tables, so that queries never wait for work on its rows.
//!
//! Most changes concern only the catalog. For the others `ALTER TABLE` would rewrite or scan the table while it keeps
//! queries out. So the rows are copied first, in their new shape, and `refill.rs` has the command run on an empty table.
//! The constraints that the command would have validated are validated afterwards.
//!
//! Example: `(id, amount)` becomes `(id, region, amount)`. PostgreSQL adds columns only at the end, so `amount` is
//! dropped and added back. The copy has its values, and a snapshot from before the commit finds them in the new column.

use super::moved_columns::Missing;
use super::refill::{self, Refill};
use super::{altering, storage};
use crate::catalog::constraints::{self, Constraint};
use crate::catalog::{named_locks, system_catalogs};
use crate::error::Result;
use crate::pg::backend::{activity, identity, spi};
use crate::pg::ffi::error;
use crate::pg::relation::polite_locks::{Tries, lock_politely};
use crate::pg::relation::{Column, Relation, RelationKind};
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query::{OutputColumn, Statement};
use crate::rows::workspace;
use crate::sql::{Class, Sql, Type, sql};

#[derive(Clone)]
pub enum ColumnChange {
    /// `value` is computed from the old row.
    Retype {
        column: Column,
        of: Type,
        value: Sql,
    },
    /// Retypes a column that can have neither its values nor NULL, and so deletes all rows. An older snapshot still
    /// sees them, with NULL in the column.
    RetypeWithoutRows {
        column: Column,
        of: Type,
        is_not_null: bool,
    },
    Drop(Column),
    Add(OutputColumn),
    /// Adds a column with the values of the one of that name which the same command drops.
    AddBack(OutputColumn),
}

impl ColumnChange {
    pub fn cast(column: &Column, of: &Type) -> Self {
        Self::Retype { column: column.clone(), of: of.clone(), value: of.cast(&Sql::name(&column.name)) }
    }

    fn clause(&self) -> Sql {
        match self {
            Self::Retype { column, of, value } => {
                sql!(
                    "ALTER {name} TYPE {of} USING {value}",
                    name = Sql::name(&column.name),
                    of = of.declaration(),
                    value
                )
            }
            Self::RetypeWithoutRows { column, of, is_not_null } => {
                let name = Sql::name(&column.name);
                let retype = sql!("ALTER {name} TYPE {of} USING NULL", name, of = of.declaration());
                if !is_not_null {
                    return retype;
                }
                // Code from PostgreSQL's JIT compiler misreads a row that has NULL in a `NOT NULL` column.
                sql!("ALTER {name} DROP NOT NULL, {retype}, ADD CHECK ({name} IS DISTINCT FROM NULL)", name, retype)
            }
            Self::Drop(column) => sql!("DROP {name}", name = Sql::name(&column.name)),
            Self::Add(column) | Self::AddBack(column) => sql!("ADD {column}", column = storage::declared(column)),
        }
    }

    /// Whether the change may have to read or write each row.
    fn concerns_rows(&self, table: Relation) -> Result<bool> {
        match self {
            Self::Retype { column, of, value } => {
                let new = Statement::parse(sql!("SELECT {null}", null = of.null()).as_str())?.columns();
                let is_cast = *value == of.cast(&Sql::name(&column.name));
                let is_relabeled = is_cast && new.iter().all(|new| column.is_relabeled_as(new));
                Ok(!is_relabeled || constraints::has_expression_on(table, column.number.into())?)
            }
            Self::Drop(_) => Ok(false),
            // A domain's constraints are checked for each row.
            Self::Add(column) => Ok(column.of.class == Class::Domain),
            Self::AddBack(_) | Self::RetypeWithoutRows { .. } => Ok(true),
        }
    }

    /// The present column that the change retypes or drops.
    fn old_column(&self) -> Option<&Column> {
        match self {
            Self::Retype { column, .. } | Self::RetypeWithoutRows { column, .. } | Self::Drop(column) => Some(column),
            Self::Add(_) | Self::AddBack(_) => None,
        }
    }
}

/// One `ALTER TABLE`.
struct Command<'a> {
    table: Relation,
    changes: &'a [ColumnChange],
    missing: Missing,
}

/// Runs as the table's owner.
pub fn change_columns(table: Relation, changes: &[ColumnChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let command = Command { table, changes, missing: Missing::default() };
    transaction::in_subtransaction(|| {
        altering::lock_out_writers(table)?;
        if !command.added_back().is_empty() {
            // The values that another table stores of this one's row type would lose the moved fields.
            table.refuse_stored_row_type();
        }
        let runs_on_copy = command.concerns_rows()? && command.can_run_on_copy()?;
        let builds_indexes = runs_on_copy || !command.retyped().is_empty();
        let invalid_indexes = if builds_indexes { drop_invalid_indexes(table)? } else { Vec::new() };
        if runs_on_copy {
            command.run_on_copy()?;
        } else {
            command.run()?;
        }
        for index in invalid_indexes {
            let detail = "It was left by a command that failed, and no query could use it.";
            error::notice(format!("{table} loses the invalid index {index}"), detail.into());
        }
        command.missing.mention(table);
        Ok(())
    })
}

/// Such an index would be built again, and fail as it did before. Gives their names.
fn drop_invalid_indexes(table: Relation) -> Result<Vec<String>> {
    let mut indexes = table.all_indexes();
    indexes.retain(|index| !index.is_valid_index());
    // The index of a partitioned table is invalid while its parts are being attached.
    if indexes.is_empty() || !table.is_lone_heap() {
        return Ok(Vec::new());
    }
    let names = indexes.iter().map(Relation::to_string).collect();
    let drop = |index: &Relation| spi::execute(&sql!("DROP INDEX {name}", name = index.name()?));
    altering::dropping_indexes(table, || indexes.iter().try_for_each(drop))?;
    Ok(names)
}

impl Command<'_> {
    fn concerns_rows(&self) -> Result<bool> {
        for change in self.changes {
            if change.concerns_rows(self.table)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Before PostgreSQL 18, the foreign key of a partitioned table cannot be validated later.
    fn can_run_on_copy(&self) -> Result<bool> {
        let mut tables = self.constraints_on_retyped()?.into_iter().flat_map(|constraint| constraint.tables());
        Ok(self.table.is_lone_heap() && tables.all(|table| table.kind() == RelationKind::Table))
    }

    fn execute(&self) -> Result<()> {
        let clauses = Sql::list(self.changes.iter().map(ColumnChange::clause));
        spi::execute(&sql!("ALTER TABLE {name} {clauses}", name = self.table.name()?, clauses))
    }

    /// Leaves any rewrite to PostgreSQL.
    fn run(&self) -> Result<()> {
        if self.deletes_rows() {
            storage::clear(self.table)?;
        }
        altering::changing_columns_with(self.table, &self.partners()?, |locks| {
            let old_files: Vec<_> = self.table.leaves().into_iter().map(|leaf| (leaf, leaf.file())).collect();
            self.missing.note(self.table, &self.moved(), &self.dropped())?;
            self.execute()?;
            self.missing.give_back()?;
            let mut rewritten = old_files;
            rewritten.retain(|(leaf, old_file)| leaf.file() != *old_file);
            for (leaf, _) in &rewritten {
                leaf.lock(LockMode::Exclusive);
            }
            locks.trade();
            for (leaf, _) in rewritten {
                leaf.freeze_rewritten_rows();
            }
            Ok(())
        })
    }

    fn run_on_copy(&self) -> Result<()> {
        let table = self.table;
        // A long query is waited for now, while that costs neither a copy nor the time of those who lock rows.
        Tries::start().wait_for_turn(&[table], LockMode::AccessExclusive)?;
        // A partner's writer would hold its table while it waits to lock a row of this one.
        lock_politely(&self.partners()?, LockMode::ShareRowExclusive)?;
        // A row that another transaction locked in the old file would not be locked in the new one.
        lock_politely(&[table], LockMode::Exclusive)?;
        for attachment in table.with_attachments() {
            attachment.lock(LockMode::ShareRowExclusive);
        }
        let _activity = named_locks::activity(table).share_briefly();
        let _stage = activity::show(format_args!("copying {table}"));
        let mut valid = self.constraints_on_retyped()?;
        valid.retain(|constraint| constraint.is_valid);

        let query = self.new_rows()?;
        workspace::with(None, |workspace| {
            let copy = || snapshot::with(SnapshotKind::Latest, || workspace.query_detoasted(&query));
            let rows = identity::unforced_on(table, copy)?;
            let are_rows_deleted = self.deletes_rows();
            if are_rows_deleted {
                storage::clear(table)?;
            }
            altering::changing_columns_with(table, &self.partners()?, |locks| {
                valid.iter().try_for_each(Constraint::mark_not_valid)?;
                let added_back = self.added_back();
                let mut emptied = self.dropped();
                emptied.retain(|name| !added_back.contains(name));
                self.missing.note(table, &self.moved(), &emptied)?;
                let missing = self.missing.clone();
                let refill = Refill { table, rows, added_back, missing, are_rows_deleted, locks: locks.clone() };
                refill::around(refill, || self.execute())
            })
        })?;

        // A constraint may have gone with another of its columns.
        for constraint in self.constraints_on_retyped()? {
            if valid.iter().any(|old| old.table == constraint.table && old.name == constraint.name) {
                constraint.validate()?;
            }
        }
        Ok(())
    }

    /// A query for the rows as they are to be. A column that it lacks is NULL.
    fn new_rows(&self) -> Result<Sql> {
        let as_it_is = |column: Column| (Sql::name(&column.name), column.name);
        let mut values: Vec<(Sql, String)> = self.table.stored_columns().into_iter().map(as_it_is).collect();
        for column in self.changes.iter().filter_map(ColumnChange::old_column) {
            values.retain(|(_, name)| *name != column.name);
        }
        for change in self.changes {
            match change {
                ColumnChange::Retype { column, of, value } => values.push((of.cast(value), column.name.clone())),
                ColumnChange::AddBack(OutputColumn { name, of }) => {
                    values.push((of.cast(&Sql::name(name)), name.clone()))
                }
                ColumnChange::Add(OutputColumn { name, of }) if of.class == Class::Domain => {
                    let default = system_catalogs::default_of_domain(&of.name)?.unwrap_or(sql!("NULL"));
                    values.push((of.cast(&default), name.clone()));
                }
                ColumnChange::Add(_) | ColumnChange::Drop(_) | ColumnChange::RetypeWithoutRows { .. } => {}
            }
        }
        let outputs = values.into_iter().map(|(value, name)| sql!("{value} AS {name}", value, name = Sql::name(&name)));
        Ok(sql!("SELECT {outputs} FROM ONLY {table}", outputs = Sql::list(outputs), table = self.table.name()?))
    }

    fn added_back(&self) -> Vec<String> {
        let name = |change: &ColumnChange| match change {
            ColumnChange::AddBack(column) => Some(column.name.clone()),
            _ => None,
        };
        self.changes.iter().filter_map(name).collect()
    }

    fn deletes_rows(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, ColumnChange::RetypeWithoutRows { .. }))
    }

    fn dropped(&self) -> Vec<String> {
        let drops = self.changes.iter().filter(|change| matches!(change, ColumnChange::Drop(_)));
        drops.filter_map(ColumnChange::old_column).map(|column| column.name.clone()).collect()
    }

    /// The columns that are dropped and added again, with their values or without.
    fn moved(&self) -> Vec<String> {
        let is_added = |name: &String, change: &ColumnChange| match change {
            ColumnChange::Add(column) | ColumnChange::AddBack(column) => column.name == *name,
            _ => false,
        };
        let mut moved = self.dropped();
        moved.retain(|name| self.changes.iter().any(|change| is_added(name, change)));
        moved
    }

    /// The columns whose values get another type, in their place or in a new one.
    fn retyped(&self) -> Vec<&String> {
        let mut names = Vec::new();
        for change in self.changes {
            match change {
                ColumnChange::Retype { column, .. } => names.push(&column.name),
                ColumnChange::AddBack(new) => {
                    let mut old_columns = self.changes.iter().filter_map(ColumnChange::old_column);
                    if old_columns.any(|old| old.name == new.name && old.declared_type() != new.of) {
                        names.push(&new.name);
                    }
                }
                _ => {}
            }
        }
        names
    }

    fn constraints_on_retyped(&self) -> Result<Vec<Constraint>> {
        let retyped = self.retyped();
        let columns = self.table.columns().into_iter().filter(|column| retyped.contains(&&column.name));
        constraints::on_columns(self.table, columns.map(|column| column.number.into()).collect())
    }

    /// The tables at the other end of a foreign key that the command drops or makes again. PostgreSQL locks them too.
    fn partners(&self) -> Result<Vec<Relation>> {
        let columns = self.changes.iter().filter_map(ColumnChange::old_column);
        let constraints = constraints::on_columns(self.table, columns.map(|column| column.number.into()).collect())?;
        let others = constraints.iter().flat_map(Constraint::tables).filter(|table| *table != self.table);
        Ok(others.flat_map(Relation::tree).collect())
    }
}
