//! The columns of a snapshot and of its store, as the SQL of a run names them.
//!
//! The source's row has its columns as `new0`, `new1` and so on, and the latest version has them as `old0`, `old1`. The
//! parts of the key are `freshet$key0`, `freshet$key1`. So no name of the user's can clash with one that a query adds.

use super::source::{self, key_alias};
use crate::catalog::builder_options::SnapshotOptions;
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::query::OutputColumn;
use crate::scd::columns::{self, broken};
use crate::scd::scale::Scale;
use crate::sql::{QualifiedName, Sql, Type, sql};

/// The keys that a run looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum ComparedKeys {
    /// The keys in `changed_keys`.
    Changed,
    All,
    /// All keys, and the snapshot has just gained columns.
    AllWithNewColumns,
}

/// A column of the source, which the snapshot may keep in a wider type.
pub struct FollowedColumn {
    pub source: OutputColumn,
    pub kept_as: Type,
}

impl FollowedColumn {
    /// A value of the source's column, in the snapshot's type.
    pub fn as_kept(&self, value: Sql) -> Sql {
        if self.source.of == self.kept_as { value } else { self.kept_as.cast(&value) }
    }
}

pub struct SnapshotLayout<'a> {
    pub table: QualifiedName,
    pub store: QualifiedName,
    pub options: &'a SnapshotOptions,
    pub columns: Vec<FollowedColumn>,
    /// The columns of the store that hold the key.
    pub stored_key: Vec<Sql>,
    /// The type of `valid_from`.
    pub start_type: Type,
    /// The type of `valid_to`.
    pub end_type: Type,
    pub compared: ComparedKeys,
}

impl<'a> SnapshotLayout<'a> {
    /// `outputs` are the columns of the store.
    pub fn new(definition: &'a Definition, outputs: &[OutputColumn], compared: ComparedKeys) -> Result<Self> {
        let table = definition.table;
        let options = definition.options.snapshot()?;
        let mut columns = Vec::new();
        for source in source::columns(outputs) {
            columns.push(FollowedColumn { kept_as: required_type(table, &source.name)?, source });
        }
        Ok(Self {
            table: table.name()?,
            store: definition.result_table()?,
            options,
            columns,
            stored_key: source::stored_key(&options.versions.key, outputs),
            start_type: required_type(table, &options.versions.valid_from)?,
            end_type: required_type(table, &options.versions.valid_to)?,
            compared,
        })
    }

    /// Follows a change that the run has made to the types of `valid_from` and `valid_to`.
    pub fn reread_bound_types(&mut self, table: Relation) -> Result<()> {
        self.start_type = required_type(table, &self.options.versions.valid_from)?;
        self.end_type = required_type(table, &self.options.versions.valid_to)?;
        Ok(())
    }

    pub fn scale(&self) -> Scale {
        Scale::of(&self.start_type)
    }

    pub fn key_aliases(&self) -> Vec<Sql> {
        (0..self.stored_key.len()).map(key_alias).collect()
    }

    /// The list of the key's aliases.
    pub fn key(&self) -> Sql {
        Sql::list(self.key_aliases())
    }

    /// The names of the source's columns.
    pub fn names(&self) -> impl Iterator<Item = Sql> {
        self.columns.iter().map(|column| Sql::name(&column.source.name))
    }

    /// The aliases of the source's columns. `prefix` is `new` or `old`.
    pub fn aliases(&self, prefix: Sql) -> impl Iterator<Item = Sql> {
        (0..self.columns.len()).map(move |position| sql!("{prefix}{position}", prefix, position))
    }

    /// A select list that gives the source's columns their aliases.
    pub fn columns_as(&self, prefix: Sql) -> Sql {
        Sql::list(self.names().zip(self.aliases(prefix)).map(|(name, alias)| sql!("{name} AS {alias}", name, alias)))
    }

    /// The parts of a key of the source, in the types that the snapshot has for them.
    pub fn key_as_kept(&self, key: &[Sql]) -> Vec<Sql> {
        let as_kept = |(value, part): (&Sql, &Sql)| match self
            .columns
            .iter()
            .find(|column| Sql::name(&column.source.name) == *part)
        {
            Some(column) => column.as_kept(value.clone()),
            None => value.clone(),
        };
        key.iter().zip(&self.stored_key).map(as_kept).collect()
    }
}

/// A select list that gives the parts of a key their aliases.
pub fn aliased(key: &[Sql]) -> Sql {
    Sql::list(
        key.iter().enumerate().map(|(position, part)| sql!("{part} AS {alias}", part, alias = key_alias(position))),
    )
}

fn required_type(table: Relation, column: &str) -> Result<Type> {
    columns::type_of(table, column).ok_or_else(|| broken(table, format!("it has lost its column {column}")))
}
