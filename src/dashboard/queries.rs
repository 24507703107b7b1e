//! Runs the queries of `sql/`. They read only public views and PostgreSQL's catalog, with the caller's rights, so the
//! page can show no more than those do.

use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::backend::spi::{self, Parameter};
use crate::pg::relation::Relation;
use serde_json::Value;
use std::collections::BTreeMap;

/// The query in a file of `sql/`, with each of its rows as a JSON object that has no NULLs.
macro_rules! json_query {
    ($file:literal) => {
        concat!(
            "SELECT json_strip_nulls(to_json(found))::text AS json FROM (\n",
            include_str!(concat!("sql/", $file)),
            ") found"
        )
    };
}
pub(super) use json_query;

/// With this search path, no user's function can stand in for PostgreSQL's, and each name comes with its schema.
const SETTINGS: [&str; 2] = ["search_path=pg_catalog, pg_temp", "jit=off"];

pub fn rows(query: &'static str, parameters: &[&dyn Parameter]) -> Result<Vec<Value>> {
    let texts = identity::with_settings(&SETTINGS, || spi::query(query, parameters, |row| row.get::<String>("json")))?;
    texts.iter().map(|text| serde_json::from_str(text).map_err(|fault| Error::internal(fault.to_string()))).collect()
}

/// The rows by their column `oid`.
pub fn rows_by_relation(query: &'static str, parameters: &[&dyn Parameter]) -> Result<BTreeMap<Relation, Value>> {
    Ok(rows(query, parameters)?.into_iter().map(|row| (relation(&row), row)).collect())
}

/// The first row, or null.
pub fn row(query: &'static str, parameters: &[&dyn Parameter]) -> Result<Value> {
    Ok(rows(query, parameters)?.into_iter().next().unwrap_or_default())
}

/// The relation in the column `oid`.
pub fn relation(row: &Value) -> Relation {
    Relation::new(row["oid"].as_u64().unwrap_or_default() as u32)
}

/// The value of a column, which is empty unless it is text.
pub fn text<'a>(row: &'a Value, column: &str) -> &'a str {
    row[column].as_str().unwrap_or_default()
}
