//! The columns of a history as its queries name them: by their positions, as `c0`, `c1` and so on. So no name of the
//! user's can clash with one that a query adds.

use crate::catalog::builder_options::{HistoryOptions, Versions};
use crate::catalog::definitions::Definition;
use crate::catalog::system_catalogs;
use crate::error::Result;
use crate::pg::relation::Column;
use crate::refresh;
use crate::scd::columns::{self, broken};
use crate::scd::key_part::{KeyedTable, Spellings};
use crate::scd::surrogate::SurrogateKeys;
use crate::sql::{Sql, Type, sql};
use std::collections::BTreeMap;

/// What a column of the history holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// The source's column of that name.
    Followed {
        is_tracked: bool,
    },
    /// The source has no such column. A new version gets the column's default, and a stored one keeps its value.
    Kept,
    VersionKey,
    DurableKey,
    ValidFrom,
    ValidTo,
    IsCurrent,
}

impl Content {
    fn of(name: &String, options: &HistoryOptions, followed: &[Column]) -> Self {
        let added = [Self::VersionKey, Self::DurableKey, Self::ValidFrom, Self::ValidTo, Self::IsCurrent];
        if let Some(position) = options.type2.added.names().iter().position(|added| *added == name) {
            return added[position];
        }
        if columns::named(followed, name).is_none() {
            return Self::Kept;
        }
        Self::Followed { is_tracked: options.tracked.is_empty() || options.tracked.contains(name) }
    }
}

/// A column of the history.
pub struct Field {
    pub name: String,
    pub alias: Sql,
    pub of: Type,
    pub content: Content,
    pub default: Option<Sql>,
}

pub struct HistoryLayout {
    /// The id of the history's definition.
    pub id: i32,
    pub table: Sql,
    pub fields: Vec<Field>,
    /// Indexes into `fields`.
    key: Vec<usize>,
    pub versions: Versions,
    /// The keys of a row of `runs`.
    pub surrogate_keys: SurrogateKeys,
}

impl HistoryLayout {
    /// The layout for recording these columns of the source.
    pub fn new(definition: &Definition, followed: &[Column]) -> Result<Self> {
        let table = definition.table;
        let options = definition.options.history()?;
        // Types and defaults are printed under the settings that the queries will run with.
        let fields = refresh::as_owner(definition, || fields(definition, followed))?;
        let position = |name: &String| {
            let found = fields.iter().position(|field| field.name == *name && field.content != Content::Kept);
            found.ok_or_else(|| broken(table, format!("its column {name} is gone from it or from its source")))
        };
        for name in options.type2.added.names() {
            position(name)?;
        }
        let key: Vec<usize> = options.key_columns.iter().map(position).collect::<Result<_>>()?;
        let entity = key.iter().map(|&index| (fields[index].within(sql!("runs")), &fields[index].of)).collect();
        let keyed = KeyedTable { id: definition.id, settings: &definition.settings };
        let start = (sql!("since"), &Type::timestamptz());
        Ok(Self {
            id: definition.id,
            surrogate_keys: SurrogateKeys::new(&keyed, entity, start, Spellings::Ignored)?,
            key,
            table: sql!("{name}", name = table.name()?),
            versions: options.type2.versions.clone(),
            fields,
        })
    }

    pub fn followed(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| matches!(field.content, Content::Followed { .. }))
    }

    /// The list of the followed columns.
    pub fn values(&self) -> Sql {
        Sql::list(self.followed().map(|field| &field.alias))
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &Field> {
        self.key.iter().map(|&index| &self.fields[index])
    }

    /// The list of the key's columns.
    pub fn keys(&self) -> Sql {
        Sql::list(self.key_fields().map(|field| &field.alias))
    }

    /// The alias of one of the added columns.
    pub fn alias_of(&self, content: Content) -> Sql {
        Sql::list(self.fields.iter().filter(|field| field.content == content).map(|field| &field.alias))
    }

    pub fn has_null_key(&self) -> Sql {
        sql!("num_nulls({keys}) > 0", keys = self.keys())
    }

    /// The condition that the rows `stored` and `wanted` have the same key.
    pub fn same_key(&self) -> Sql {
        Sql::all(self.key_fields().map(|field| {
            let equals = field.of.equals.clone().unwrap_or(sql!("="));
            sql!("stored.{alias} {equals} wanted.{alias}", alias = field.alias, equals)
        }))
    }

    /// The history's table as `stored`, for a `FROM` clause.
    pub fn stored(&self) -> Sql {
        let aliases = Sql::list(self.fields.iter().map(|field| &field.alias));
        sql!("{table} AS stored({aliases})", table = self.table, aliases)
    }
}

impl Field {
    /// This column of the rows with that name.
    pub fn within(&self, rows: Sql) -> Sql {
        sql!("{rows}.{alias}", rows, alias = self.alias)
    }

    /// An entry of a select list that gives a value this column's type and alias.
    pub fn filled_with(&self, value: &Sql) -> Sql {
        sql!("{value} AS {alias}", value = self.of.cast(value), alias = self.alias)
    }
}

fn fields(definition: &Definition, followed: &[Column]) -> Result<Vec<Field>> {
    let options = definition.options.history()?;
    let columns = definition.table.columns();
    let content_of = |column: &Column| Content::of(&column.name, options, followed);
    let needs_defaults = columns.iter().any(|column| content_of(column) == Content::Kept);
    let mut defaults = if needs_defaults { system_catalogs::defaults(definition.table)? } else { BTreeMap::new() };
    let field = |(index, column): (usize, Column)| Field {
        alias: sql!("c{index}", index),
        of: column.declared_type(),
        content: content_of(&column),
        default: defaults.remove(&column.name),
        name: column.name,
    };
    Ok(columns.into_iter().enumerate().map(field).collect())
}
