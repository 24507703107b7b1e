//! Adds, drops and retypes columns of one of freshet's tables, so that queries never wait for work on its rows.
//!
//! Most changes concern only the catalog. For the others `ALTER TABLE` would rewrite or scan the table while it keeps
//! queries out. So the rows are copied first, in their new shape, and `refill.rs` has the command run on an empty table.
//! The constraints that the command would have validated are validated afterwards.
//!
//! Example: `(id, amount)` becomes `(id, region, amount)`. PostgreSQL adds columns only at the end, so `amount` is
//! dropped and added back. The copy has its values, and a snapshot from before the commit finds them in the new column.

use super::refill::{self, Refill};
use super::{altering, storage};
use crate::catalog::constraints::{self, Constraint};
use crate::catalog::{named_locks, system_catalogs};
use crate::error::Result;
use crate::pg::backend::{activity, identity, spi};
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
            Self::AddBack(_) => Ok(true),
        }
    }
}

/// One `ALTER TABLE`.
struct Command<'a> {
    table: Relation,
    changes: &'a [ColumnChange],
}

/// Runs as the table's owner.
pub fn change_columns(table: Relation, changes: &[ColumnChange]) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let command = Command { table, changes };
    transaction::in_subtransaction(|| {
        altering::lock_out_writers(table)?;
        if command.concerns_rows()? && command.can_run_on_copy()? { command.run_on_copy() } else { command.run() }
    })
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
        altering::changing_columns_with(self.table, &self.partners()?, |locks| {
            let old_files: Vec<_> = self.table.leaves().into_iter().map(|leaf| (leaf, leaf.file())).collect();
            self.execute()?;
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
            altering::changing_columns_with(table, &self.partners()?, |locks| {
                valid.iter().try_for_each(Constraint::mark_not_valid)?;
                let refill = Refill { table, rows, added_back: self.added_back(), locks: locks.clone() };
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
        for change in self.changes {
            if let ColumnChange::Retype { column, .. } | ColumnChange::Drop(column) = change {
                values.retain(|(_, name)| *name != column.name);
            }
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
                ColumnChange::Add(_) | ColumnChange::Drop(_) => {}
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

    fn constraints_on_retyped(&self) -> Result<Vec<Constraint>> {
        let number = |change: &ColumnChange| match change {
            ColumnChange::Retype { column, .. } => Some(i32::from(column.number)),
            _ => None,
        };
        constraints::on_columns(self.table, self.changes.iter().filter_map(number).collect())
    }

    /// The tables at the other end of a foreign key that the command drops or makes again. PostgreSQL locks them too.
    fn partners(&self) -> Result<Vec<Relation>> {
        let number = |change: &ColumnChange| match change {
            ColumnChange::Retype { column, .. } | ColumnChange::Drop(column) => Some(i32::from(column.number)),
            _ => None,
        };
        let constraints = constraints::on_columns(self.table, self.changes.iter().filter_map(number).collect())?;
        let others = constraints.iter().flat_map(Constraint::tables).filter(|table| *table != self.table);
        Ok(others.flat_map(Relation::tree).collect())
    }
}
