//! The attributes of a log's row type, which go by the names of the source's columns. To change them, writers
//! must be locked out.

use super::log::Log;
use super::raw::widening::{SUPERSEDED_PREFIX, superseded_prefix};
use crate::catalog;
use crate::error::Result;
use crate::pg::relation::Column;
use crate::pg::relation::MOST_ATTRIBUTES;
use crate::sql::{Sql, sql};

impl Log {
    /// Those of the source's columns that it holds, with the types that they have now.
    pub(super) fn logged(self) -> Result<Vec<Column>> {
        let (logged, mut columns) = (self.row_type()?.columns(), self.source.columns());
        columns.retain(|column| logged.iter().any(|it| it.name == column.name && it.has_base_type_of(column)));
        Ok(columns)
    }

    pub fn columns(self) -> Result<Vec<String>> {
        Ok(self.logged()?.into_iter().map(|column| column.name).collect())
    }

    fn attributes(self) -> Vec<String> {
        self.row_type().map_or(Vec::new(), |it| it.columns().into_iter().map(|column| column.name).collect())
    }

    /// The columns that it has an attribute for, whatever the source has.
    pub fn held_columns(self) -> Vec<String> {
        self.attributes().into_iter().filter(|name| !name.starts_with(SUPERSEDED_PREFIX)).collect()
    }

    fn alter(self, change: Sql) -> Result<()> {
        catalog::execute(&sql!("ALTER TYPE {row_type} {change}", row_type = self.row_type_name(), change))
    }

    fn rename_attribute(self, from: &str, to: &str) -> Result<()> {
        self.alter(sql!("RENAME ATTRIBUTE {from} TO {to}", from = Sql::name(from), to = Sql::name(to)))
    }

    /// In as few commands as there is room for, since each takes time for every attribute of the type.
    pub fn add_columns(self, mut columns: &[Column]) -> Result<()> {
        let room = || self.row_type().map(|row_type| MOST_ATTRIBUTES - row_type.attribute_count());
        let addition = |column: &Column| {
            sql!("ADD ATTRIBUTE {name} {of}", name = Sql::name(&column.name), of = column.base_type())
        };
        while !columns.is_empty() {
            if room()? < columns.len() {
                self.compact()?;
            }
            // A column that has got its attribute frees those of its forerunners, at the next compaction.
            let (fitting, rest) = columns.split_at(room()?.clamp(1, columns.len()));
            self.alter(Sql::list(fitting.iter().map(addition)))?;
            columns = rest;
        }
        Ok(())
    }

    /// Drops the columns' attributes and forerunners, and with them their values in all that is pending.
    pub fn remove_columns(self, columns: &[String]) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let prefixes: Vec<String> = columns.iter().map(|column| superseded_prefix(column)).collect();
        let mut dropped = self.attributes();
        dropped.retain(|name| columns.contains(name) || prefixes.iter().any(|prefix| name.starts_with(prefix)));
        if dropped.is_empty() {
            return Ok(());
        }
        self.alter(Sql::list(dropped.iter().map(|name| sql!("DROP ATTRIBUTE {name}", name = Sql::name(name)))))
    }

    /// Stops logging the columns that `keep` turns down, and gives their names.
    pub(super) fn retain_columns(self, keep: impl Fn(&String) -> bool) -> Result<Vec<String>> {
        let dropped: Vec<String> = self.held_columns().into_iter().filter(|name| !keep(name)).collect();
        self.remove_columns(&dropped)?;
        Ok(dropped)
    }

    /// Stops logging the column, and keeps its pending values for the next one of that name.
    pub fn retire_column(self, column: &str) -> Result<()> {
        self.rename_attribute(column, &format!("{}{}", superseded_prefix(column), catalog::next_id()?))
    }

    /// Stops logging these columns, and keeps the pending values of each under its second name. Values of a user's
    /// type become text, so that the log does not keep that type from being dropped.
    pub fn set_aside(self, columns: &[(String, String)]) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let held = self.held_columns();
        for (column, new_name) in columns {
            if held.contains(column) {
                self.retire_column(column)?;
            }
            self.rename_column(column, new_name)?;
        }
        let attributes = self.row_type()?.columns();
        if attributes
            .iter()
            .any(|attribute| attribute.name.starts_with(SUPERSEDED_PREFIX) && !attribute.has_builtin_type())
        {
            self.compact()?;
        }
        Ok(())
    }

    /// Those of these columns that the log has an attribute for, superseded or not.
    pub fn columns_with_values(self, columns: &[String]) -> Vec<String> {
        let attributes = self.attributes();
        let mut found = Vec::new();
        for column in columns {
            let prefix = superseded_prefix(column);
            if attributes.iter().any(|name| name == column || name.starts_with(&prefix)) {
                found.push(column.clone());
            }
        }
        found
    }

    /// Drops each superseded attribute that belongs neither to a logged column nor to one of `shown`.
    pub fn remove_superseded_except(self, shown: &[String]) -> Result<()> {
        let held = self.held_columns();
        let prefixes: Vec<String> = held.iter().chain(shown).map(|column| superseded_prefix(column)).collect();
        let mut unused = self.attributes();
        unused.retain(|name| name.starts_with(SUPERSEDED_PREFIX));
        unused.retain(|name| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self.remove_columns(&unused)
    }

    pub fn rename_column(self, from: &str, to: &str) -> Result<()> {
        let (old, new) = (superseded_prefix(from), superseded_prefix(to));
        self.attributes().iter().try_for_each(|name| match name.strip_prefix(&old) {
            Some(number) => self.rename_attribute(name, &format!("{new}{number}")),
            None if name == from => self.rename_attribute(from, to),
            None => Ok(()),
        })
    }
}
