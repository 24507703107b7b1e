//! A dimension is a dynamic table whose query is written here from its arguments.

use super::events::Events;
use crate::catalog;
use crate::catalog::definitions::{self, Definition, Options, TableKind};
use crate::dynamic::NewDynamicTable;
use crate::error::{Error, Result};
use crate::options::{Initialize, RefreshMode, TargetLag};
use crate::pg::relation::Relation;
use crate::query::Statement;
use crate::scd::type2::{Added, claim_stored_keys, columns_named};
use crate::scd::version_index::VersionIndex;
use crate::scd::{ColumnNames, expression, source};
use crate::sql::{QualifiedName, Sql, Type, sql};

const CHANGELOG: &str = "the changelog";

pub struct Dimension {
    pub name: QualifiedName,
    pub changelog: String,
    pub key: Vec<String>,
    pub sequence_by: Vec<String>,
    pub scd_type: i32,
    pub delete_when: Option<String>,
    pub track_columns: Option<Vec<String>>,
    pub except_columns: Vec<String>,
    pub ignore_nulls: bool,
    pub valid_to_current: Option<String>,
    pub column_names: ColumnNames,
    pub target_lag: TargetLag,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

fn invalid<T>(option: &'static str, value: impl ToString, valid: &str) -> Result<T> {
    Err(Error::InvalidOption { option, value: value.to_string(), valid: valid.into() })
}

/// The dynamic table that the dimension is, and the index that it gets once it is filled.
pub fn define(asked: Dimension, old: Option<&Definition>) -> Result<(NewDynamicTable, DimensionIndex)> {
    let id = match old {
        Some(old) => {
            claim_stored_keys(old)?;
            old.id
        }
        None => catalog::next_id()?,
    };
    let events = asked.events()?;
    let mut searched = names(&events, &events.key);
    let (query, options) = match asked.scd_type {
        1 => asked.refuse_version_options().map(|()| (events.latest(), Options::default()))?,
        2 => {
            let added = Added::new(&asked.column_names, asked.valid_to_current.as_deref())?;
            added.refuse_clash(CHANGELOG, names(&events, &events.shown()).iter())?;
            let keys = events.surrogate_keys(id);
            let options = added.to_options(&searched).with("claims_keys", keys.need_claims().then_some(true));
            searched.push(added.valid_from().clone());
            (events.versions(&asked.tracked(&events)?, &added, &keys), options)
        }
        other => return invalid("scd_type", other, "1, 2"),
    };
    let table = NewDynamicTable {
        name: asked.name,
        kind: TableKind::Dimension,
        id: Some(id),
        options,
        query: query.to_string(),
        target_lag: asked.target_lag,
        mode: RefreshMode::Auto,
        initialize: Initialize::OnCreate,
        immutable_where: None,
        or_replace: asked.or_replace,
        if_not_exists: false,
    };
    Ok((table, DimensionIndex { columns: searched, key_length: events.key.len() }))
}

fn names(events: &Events, indexes: &[usize]) -> Vec<String> {
    indexes.iter().map(|&index| events.columns[index].name.clone()).collect()
}

fn positions(typed: &[String], columns: &[String]) -> Result<Vec<usize>> {
    let found = columns_named(typed, columns, CHANGELOG)?;
    Ok(found.iter().filter_map(|name| columns.iter().position(|it| it == name)).collect())
}

/// The index for the joins of facts to a dimension. The key is the first `key_length` of the columns.
pub struct DimensionIndex {
    columns: Vec<String>,
    key_length: usize,
}

impl DimensionIndex {
    pub fn create_on(self, table: Relation) -> Result<()> {
        let Self { columns, key_length } = self;
        if table.indexes().iter().any(|index| index.columns.iter().map(Option::as_ref).eq(columns.iter().map(Some))) {
            return Ok(());
        }
        let columns: Vec<Sql> = columns.iter().map(|name| Sql::name(name)).collect();
        let index = VersionIndex { table, id: definitions::get(table)?.id, key: columns[..key_length].to_vec() };
        // A dimension that is replaced may have another key.
        index.drop_hash_index()?;
        index.create(&sql!("CREATE INDEX ON {table} ({columns})", table = table.name()?, columns = Sql::list(&columns)))
    }
}

impl Dimension {
    fn events(&self) -> Result<Events> {
        let rows = source::query(&self.changelog)?;
        let columns = Statement::parse(rows.as_str())?.outputs();
        let all: Vec<String> = columns.iter().map(|it| it.name.clone()).collect();
        let (key, sequence) = (positions(&self.key, &all)?, positions(&self.sequence_by, &all)?);
        let excepted = positions(&self.except_columns, &all)?;
        for (option, list) in [("key", &key), ("sequence_by", &sequence)] {
            if list.is_empty() {
                return invalid(option, "{}", "one or more columns of the changelog");
            }
            if let Some(&index) = list.iter().find(|&&index| columns[index].of.equals.is_none()) {
                return invalid(option, &all[index], "columns of types that can be sorted");
            }
        }
        for (option, list) in [("sequence_by", &sequence), ("except_columns", &excepted)] {
            if let Some(&index) = list.iter().find(|index| key.contains(index)) {
                return invalid(option, &all[index], "columns that are not in key");
            }
        }
        let query = sql!("SELECT *, {deleted} FROM ({rows}) AS source", deleted = self.deleted(&rows)?, rows);
        Ok(Events { query, columns, key, sequence, excepted, ignore_nulls: self.ignore_nulls })
    }

    fn deleted(&self, rows: &Sql) -> Result<Sql> {
        let Some(text) = &self.delete_when else { return Ok(sql!("false")) };
        match expression::parse("delete_when", text, Some(rows))? {
            (condition, of) if of.name == Type::boolean().name => Ok(sql!("{condition} IS TRUE", condition)),
            _ => invalid("delete_when", text, "a condition on the columns of the changelog, such as op = 'D'"),
        }
    }

    fn tracked(&self, events: &Events) -> Result<Vec<usize>> {
        let Some(typed) = &self.track_columns else { return Ok(events.payload()) };
        let all: Vec<String> = events.columns.iter().map(|it| it.name.clone()).collect();
        let tracked = positions(typed, &all)?;
        match tracked.iter().find(|index| events.excepted.contains(index)) {
            Some(&index) => invalid("track_columns", &all[index], "columns that are not in except_columns"),
            None => Ok(tracked),
        }
    }

    fn refuse_version_options(&self) -> Result<()> {
        if self.track_columns.is_none() && self.valid_to_current.is_none() && self.column_names.0.is_empty() {
            return Ok(());
        }
        invalid("scd_type", 1, "2, where track_columns, valid_to_current or column_names is given")
    }
}
