//! What a history was asked for, and the columns that its table needs for that.

use super::queries::{Field, Part, Queries};
use crate::catalog::definitions::{Definition, Options};
use crate::catalog::system_catalogs;
use crate::error::Result;
use crate::frontier::{Era, Xid};
use crate::pg::backend::spi;
use crate::pg::relation::{Column, Relation};
use crate::scd::columns::{self, broken, declared};
use crate::scd::type2::Added;
use crate::sql::{QualifiedName, Sql, sql};

pub struct HistoryShape {
    pub source: QualifiedName,
    pub key: Vec<String>,
    /// Has the key too. Empty for all columns, those to come included.
    pub tracked: Vec<String>,
    pub added: Added,
    /// The era and the id of the transaction that created the history, if it may have written the source before.
    pub loaded_by: Option<String>,
}

pub fn transaction_name(era: Era, xid: Xid) -> String {
    format!("{era} {xid}")
}

impl HistoryShape {
    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self {
            source: QualifiedName::new(&options.get("source_schema")?, options.get("source_name")?),
            key: options.all("key_column"),
            tracked: options.all("tracked"),
            added: Added::of(options)?,
            loaded_by: options.find("loaded_by"),
        })
    }

    pub fn to_options(&self) -> Options {
        (self.added.to_options(&self.key))
            .with("source_schema", [&self.source.schema])
            .with("source_name", [&self.source.name])
            .with("key_column", &self.key)
            .with("tracked", &self.tracked)
            .with("loaded_by", &self.loaded_by)
    }

    /// Whether the first versions may hold writes of this transaction that it had yet to commit.
    pub fn is_loaded_by(&self, era: Era, xid: Xid) -> bool {
        self.loaded_by == Some(transaction_name(era, xid))
    }

    pub fn source_query(&self, source: Relation) -> Sql {
        let names = Sql::list(source.stored_columns().iter().map(|it| Sql::name(&it.name)));
        sql!("SELECT {names} FROM {source}", names, source = self.source)
    }

    /// As the current user. Its primary key finds a key's latest version, and serves an as-of join.
    pub fn create_table(&self, name: &QualifiedName, source: Relation) -> Result<Relation> {
        let [version_sk, durable_sk, valid_from, valid_to, is_current] =
            self.added.names.each_ref().map(|it| Sql::name(it));
        spi::execute(&sql!(
            "CREATE TABLE {name} ({columns}, {version_sk} text, {durable_sk} text, {valid_from} timestamptz,
                 {valid_to} timestamptz, {is_current} boolean NOT NULL, PRIMARY KEY ({key}, {valid_from}))",
            name,
            columns = Sql::list(source.stored_columns().iter().map(declared)),
            key = Sql::list(self.key.iter().map(|it| Sql::name(it))),
            version_sk,
            durable_sk,
            valid_from,
            valid_to,
            is_current
        ))?;
        Relation::get(name)
    }

    /// Adds the source's new columns, and widens those that could not hold its values.
    pub fn follow_columns(&self, table: Relation, source: Relation, left_out: &[Column]) -> Result<()> {
        let mut wanted = source.stored_columns();
        wanted.retain(|column| !left_out.iter().any(|it| it.is(column)));
        self.added.refuse_clash(&source.described(), wanted.iter().map(|it| &it.name))?;
        columns::widen(table, &wanted)?;
        columns::add_missing(table, &wanted).map(drop)
    }

    /// The queries that record these columns of the source. Needs the settings that they will run with.
    pub fn queries(&self, definition: &Definition, followed: &[Column]) -> Result<Queries> {
        let table = definition.table;
        const ADDED: [Part; 5] = [Part::VersionKey, Part::DurableKey, Part::ValidFrom, Part::ValidTo, Part::IsCurrent];
        let part = |name: &String| match self.added.names.iter().position(|it| it == name) {
            Some(index) => ADDED[index],
            None if !followed.iter().any(|it| it.name == *name) => Part::Kept,
            None => Part::Followed { is_tracked: self.tracked.is_empty() || self.tracked.contains(name) },
        };
        let has_kept = table.columns().iter().any(|it| part(&it.name) == Part::Kept);
        let mut defaults = if has_kept { system_catalogs::defaults(table)? } else { Default::default() };
        let field = |(index, column): (usize, Column)| Field {
            alias: sql!("c{index}", index),
            of: column.declared_type(),
            part: part(&column.name),
            default: defaults.remove(&column.name),
            name: column.name,
        };
        let fields: Vec<Field> = table.columns().into_iter().enumerate().map(field).collect();
        let position = |name: &String| fields.iter().position(|it| it.name == *name && it.part != Part::Kept);
        if let Some(name) = self.added.names.iter().chain(&self.key).find(|name| position(name).is_none()) {
            return Err(broken(table, format!("its column {name} is gone from it or from its source")));
        }
        Ok(Queries {
            id: definition.id,
            table: sql!("{name}", name = table.name()?),
            key: self.key.iter().filter_map(position).collect(),
            added: self.added.clone(),
            fields,
        })
    }
}
