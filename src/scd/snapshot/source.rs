//! The query that the engine keeps for a snapshot: the source's columns, then each part of the key that
//! is an expression, so that an index can find it.

use super::rules::Rules;
use crate::catalog::definitions::Definition;
use crate::error::Result;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::query::{self, OutputColumn, Statement};
use crate::scd::source;
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

const KEY_PREFIX: &str = "freshet$key";

/// The name that generated SQL has for a part of the key.
pub fn key_alias(part: usize) -> Sql {
    Sql::name(&format!("{KEY_PREFIX}{part}"))
}

fn is_column(part: &Sql, outputs: &[OutputColumn]) -> bool {
    outputs.iter().any(|output| Sql::name(&output.name) == *part)
}

pub fn with_key(rows: &Sql, key: &[Sql]) -> Result<Sql> {
    let outputs = Statement::parse(rows.as_str())?.outputs();
    let computed = key.iter().enumerate().filter(|(_, part)| !is_column(part, &outputs));
    let computed: Vec<Sql> = computed.map(|(n, part)| sql!("{part} AS {name}", part, name = key_alias(n))).collect();
    if computed.is_empty() {
        return Ok(rows.clone());
    }
    query::define(sql!("SELECT *, {computed} FROM ({rows}) AS source", computed = Sql::list(computed), rows).as_str())
}

/// The columns of the store that hold the key.
pub fn stored_key(key: &[Sql], outputs: &[OutputColumn]) -> Vec<Sql> {
    key.iter().enumerate().map(|(n, part)| if is_column(part, outputs) { part.clone() } else { key_alias(n) }).collect()
}

/// The source's own columns.
pub fn columns(outputs: &[OutputColumn]) -> Vec<OutputColumn> {
    outputs.iter().filter(|output| !output.name.starts_with(KEY_PREFIX)).cloned().collect()
}

/// As [`columns`], in the store.
pub fn stored_columns(store: Relation) -> Vec<Column> {
    store.columns().into_iter().filter(|column| !column.name.starts_with(KEY_PREFIX)).collect()
}

/// The relations that a query names, and the names of its columns.
pub fn shape(query: &Sql) -> Result<(BTreeSet<Relation>, Vec<String>)> {
    let statement = Statement::parse(query.as_str())?;
    let relations = statement.usage().reads.iter().map(|read| read.relation).collect();
    Ok((relations, statement.outputs().into_iter().map(|output| output.name).collect()))
}

/// The query with each `*` spelled out anew, if that gives other columns of the same relations. A source
/// that no longer resolves keeps its query, which then fails to compile and says why.
pub fn reshaped(definition: &Definition, rules: &Rules) -> Result<Option<Sql>> {
    if definition.options.find("fixed_columns").is_some() {
        return Ok(None);
    }
    let spelled_out = || with_key(&source::query(&definition.query)?, &rules.versions.key);
    let Some(query) = resolving(spelled_out)?.filter(|query| *query != definition.sql) else { return Ok(None) };
    let (relations, names) = shape(&query)?;
    let before = resolving(|| shape(&definition.sql))?;
    Ok(before.is_none_or(|before| before.0 == relations && before.1 != names).then_some(query))
}

pub fn resolving<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    match transaction::in_subtransaction(work) {
        Err(error) if error.is_about_names() => Ok(None),
        other => other.map(Some),
    }
}
