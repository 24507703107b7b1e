//! The attributes of a log's row type, which go by the names of the source's columns. To change them, writers
//! must be locked out.
//!
//! A log is not rewritten when a column gets another type. The old attribute stays under another name as a
//! *superseded* one, and holds the column's values in the rows that were logged before.
//!
//! Example: `qty` widens from `integer` to `bigint`. The attribute `qty integer` is renamed to `freshet$was$...`, and
//! `qty bigint` is added. A reader takes `qty` from whichever of the two is not NULL.

use super::log::Log;
use super::raw::widening::{SUPERSEDED_PREFIX, superseded_prefix};
use crate::catalog;
use crate::error::Result;
use crate::pg::relation::Column;
use crate::pg::relation::MOST_ATTRIBUTES;
use crate::sql::{Sql, sql};

fn is_superseded(attribute: &str) -> bool {
    attribute.starts_with(SUPERSEDED_PREFIX)
}

fn starts_with_any(attribute: &str, prefixes: &[String]) -> bool {
    prefixes.iter().any(|prefix| attribute.starts_with(prefix))
}

impl Log {
    /// The source's columns that the log holds in the types that they have now.
    pub(super) fn logged(self) -> Result<Vec<Column>> {
        let attributes = self.row_type()?.columns();
        let mut columns = self.source.columns();
        columns.retain(|column| {
            attributes.iter().any(|attribute| attribute.name == column.name && attribute.has_base_type_of(column))
        });
        Ok(columns)
    }

    /// The names of the source's columns that the log holds in the types that they have now.
    pub fn columns(self) -> Result<Vec<String>> {
        Ok(self.logged()?.into_iter().map(|column| column.name).collect())
    }

    /// None if the row type is missing, as in the middle of a restore.
    fn attributes(self) -> Vec<String> {
        let Ok(row_type) = self.row_type() else { return Vec::new() };
        row_type.columns().into_iter().map(|attribute| attribute.name).collect()
    }

    /// The columns that the log has a current attribute for, whatever the source has.
    pub fn held_columns(self) -> Vec<String> {
        self.attributes().into_iter().filter(|name| !is_superseded(name)).collect()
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

    fn alter(self, change: Sql) -> Result<()> {
        catalog::execute(&sql!("ALTER TYPE {row_type} {change}", row_type = self.row_type_name(), change))
    }

    fn rename_attribute(self, from: &str, to: &str) -> Result<()> {
        self.alter(sql!("RENAME ATTRIBUTE {from} TO {to}", from = Sql::name(from), to = Sql::name(to)))
    }

    /// How many attributes can still be added. PostgreSQL counts the dropped ones too.
    pub(super) fn room(self) -> Result<usize> {
        Ok(MOST_ATTRIBUTES - self.row_type()?.attribute_count())
    }

    /// Uses as few commands as there is room for, since each takes time for every attribute of the type.
    pub fn add_columns(self, mut columns: &[Column]) -> Result<()> {
        let addition = |column: &Column| {
            sql!("ADD ATTRIBUTE {name} {of}", name = Sql::name(&column.name), of = column.base_type())
        };
        while !columns.is_empty() {
            if self.room()? < columns.len() {
                self.compact()?;
            }
            // A column that has got its attribute frees its superseded ones, at the next compaction.
            let (fitting, rest) = columns.split_at(self.room()?.clamp(1, columns.len()));
            self.alter(Sql::list(fitting.iter().map(addition)))?;
            columns = rest;
        }
        Ok(())
    }

    /// Drops all the attributes of these columns, and with them their values in all that is pending.
    pub fn remove_columns(self, columns: &[String]) -> Result<()> {
        if columns.is_empty() {
            return Ok(());
        }
        let prefixes: Vec<String> = columns.iter().map(|column| superseded_prefix(column)).collect();
        let mut dropped = self.attributes();
        dropped.retain(|name| columns.contains(name) || starts_with_any(name, &prefixes));
        self.drop_attributes(&dropped)
    }

    /// Drops each superseded attribute that belongs neither to a logged column nor to one of `shown`.
    pub fn remove_superseded_except(self, shown: &[String]) -> Result<()> {
        let mut unused = self.attributes();
        unused.retain(|name| is_superseded(name));
        if unused.is_empty() {
            return Ok(());
        }
        let held = self.held_columns();
        let prefixes: Vec<String> = held.iter().chain(shown).map(|column| superseded_prefix(column)).collect();
        unused.retain(|name| !starts_with_any(name, &prefixes));
        self.drop_attributes(&unused)
    }

    fn drop_attributes(self, names: &[String]) -> Result<()> {
        if names.is_empty() {
            return Ok(());
        }
        self.alter(Sql::list(names.iter().map(|name| sql!("DROP ATTRIBUTE {name}", name = Sql::name(name)))))
    }

    /// Stops logging the columns that `keep` turns down, and gives their names.
    pub(super) fn retain_columns(self, keep: impl Fn(&String) -> bool) -> Result<Vec<String>> {
        let dropped: Vec<String> = self.held_columns().into_iter().filter(|name| !keep(name)).collect();
        self.remove_columns(&dropped)?;
        Ok(dropped)
    }

    /// Supersedes the column's attribute. The next column of that name gets its pending values.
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
        if attributes.iter().any(|attribute| is_superseded(&attribute.name) && !attribute.has_builtin_type()) {
            self.compact()?;
        }
        Ok(())
    }

    /// Renames the column's attribute and its superseded ones.
    pub fn rename_column(self, from: &str, to: &str) -> Result<()> {
        let old_prefix = superseded_prefix(from);
        let new_prefix = superseded_prefix(to);
        for name in self.attributes() {
            if name == from {
                self.rename_attribute(from, to)?;
            } else if let Some(number) = name.strip_prefix(&old_prefix) {
                self.rename_attribute(&name, &format!("{new_prefix}{number}"))?;
            }
        }
        Ok(())
    }
}
