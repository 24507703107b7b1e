//! The attributes of a log's row type, which go by the names of the source's columns. To change them, writers
//! must be locked out.

use super::log::Log;
use crate::base::error::Result;
use crate::base::sql::{Sql, sql};
use crate::catalog;
use crate::pg::ddl::MOST_ATTRIBUTES;
use crate::pg::relation::Column;
use crate::pg::widening::{FORERUNNER, forerunner_prefix};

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
        self.attributes().into_iter().filter(|name| !name.starts_with(FORERUNNER)).collect()
    }

    fn alter(self, change: Sql) -> Result<()> {
        catalog::execute(&sql!("ALTER TYPE {row_type} {change}", row_type = self.row_type_name(), change))
    }

    fn rename_attribute(self, from: &str, to: &str) -> Result<()> {
        self.alter(sql!("RENAME ATTRIBUTE {from} TO {to}", from = Sql::name(from), to = Sql::name(to)))
    }

    pub fn add_column(self, column: &Column) -> Result<()> {
        if self.row_type()?.attribute_count() >= MOST_ATTRIBUTES {
            self.compact()?;
        }
        self.alter(sql!("ADD ATTRIBUTE {name} {of}", name = Sql::name(&column.name), of = column.base_type()))
    }

    /// Drops the column's attribute and forerunners, and with them its values in all that is pending.
    pub fn remove_column(self, column: &str) -> Result<()> {
        let prefix = forerunner_prefix(column);
        let mut dropped = self.attributes().into_iter().filter(|name| name == column || name.starts_with(&prefix));
        dropped.try_for_each(|name| self.alter(sql!("DROP ATTRIBUTE {name}", name = Sql::name(&name))))
    }

    /// Stops logging the columns that `keep` turns down, and gives their names.
    pub(super) fn retain_columns(self, keep: impl Fn(&String) -> bool) -> Result<Vec<String>> {
        let dropped: Vec<String> = self.held_columns().into_iter().filter(|name| !keep(name)).collect();
        dropped.iter().try_for_each(|name| self.remove_column(name))?;
        Ok(dropped)
    }

    /// Stops logging the column, and keeps its pending values for the next one of that name.
    pub fn retire_column(self, column: &str) -> Result<()> {
        self.rename_attribute(column, &format!("{}{}", forerunner_prefix(column), catalog::next_id()?))
    }

    pub fn rename_column(self, from: &str, to: &str) -> Result<()> {
        let (old, new) = (forerunner_prefix(from), forerunner_prefix(to));
        self.attributes().iter().try_for_each(|name| match name.strip_prefix(&old) {
            Some(number) => self.rename_attribute(name, &format!("{new}{number}")),
            None if name == from => self.rename_attribute(from, to),
            None => Ok(()),
        })
    }
}
