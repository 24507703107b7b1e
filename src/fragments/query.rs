//! Fits a fragment's query to the shard's own tables, so that it sees the values that the hub would.
//!
//! postgres_fdw has the shard print each value, and reads that text as the type of the foreign table's column. Say that
//! `price` is a `numeric` here and a `numeric(8,2)` there. The fragment then reads `freshet.retyped(price, ...)`, which
//! does the same.

use crate::catalog::citus;
use crate::error::{Error, Result};
use crate::pg::backend::settings::{setting, with_settings};
use crate::pg::relation::Relation;
use crate::query::{FragmentQuery, RemoteColumn, Statement};
use crate::sql::{QualifiedName, Sql, sql};

/// The hub has qualified every name that needs it.
const SEARCH_PATH: &str = "search_path=pg_catalog";

pub struct Fitted {
    pub query: Sql,
    /// What to set on top of the session's settings, each as `name=value`.
    pub settings: Vec<String>,
}

pub fn fit(query: &FragmentQuery, hubs_settings: &[String]) -> Result<Fitted> {
    let values: Vec<Sql> = query.columns.iter().map(value_of).collect::<Result<_>>()?;
    let query = Sql::trusted(query.template.clone()).fill(|index| values.get(index).cloned().unwrap_or_default());
    check_placement(&query)?;
    let mut settings = vec![SEARCH_PATH.to_string()];
    if needs_hubs_settings(&query, hubs_settings)? {
        settings.extend_from_slice(hubs_settings);
    }
    Ok(Fitted { query, settings })
}

/// A shard of Citus may have moved since the hub looked. If it is on its way back, its table here is half filled.
/// Parsing locks the tables, so those that pass stay whole.
fn check_placement(query: &Sql) -> Result<()> {
    if !citus::is_installed() {
        return Ok(());
    }
    let statement = with_settings(&[SEARCH_PATH], || Statement::parse(query.as_str()))?;
    let tables = statement.usage().reads.iter().map(|read| read.relation).collect();
    match citus::unplaced_shards(&tables)?.first() {
        Some(shard) => Err(Error::NoFragment(format!("the shard {shard} has moved to another node"))),
        None => Ok(()),
    }
}

/// The column with the hub's type and collation. If it is missing, PostgreSQL says so when it parses the query.
fn value_of(wanted: &RemoteColumn) -> Result<Sql> {
    let name = Sql::name(&wanted.name);
    let table = Relation::find(&QualifiedName::new(&wanted.schema, &wanted.table)).filter(|table| table.has_rows());
    let columns = table.map(Relation::columns).unwrap_or_default();
    let Some(column) = columns.iter().find(|column| column.name == wanted.name) else { return Ok(name) };

    let own = column.declared_type();
    let (of, modifier) = (Sql::trusted(wanted.of.0.clone()), wanted.of.1);
    let is_same_type = own.name == of;
    let value = if is_same_type {
        name
    } else {
        sql!("CAST(freshet.retyped({name}, CAST(NULL AS {of}), {modifier}) AS {of})", name, of, modifier)
    };
    let own_collation = own.collation.unwrap_or(Sql::name("default"));
    Ok(match wanted.collation.clone().map(Sql::trusted) {
        Some(collation) if !is_same_type || collation != own_collation => {
            sql!("{value} COLLATE {collation}", value, collation)
        }
        _ => value,
    })
}

/// The hub's query would compute its own expressions under its settings. But a view or a policy on the shard would be
/// computed under those of this session. One query cannot have both, if they differ.
fn needs_hubs_settings(query: &Sql, hubs_settings: &[String]) -> Result<bool> {
    let (own_uses, all_uses) = with_settings(&[SEARCH_PATH], || -> Result<_> {
        let statement = Statement::parse(query.as_str())?;
        Ok((statement.portability().setting_uses, statement.rewritten()?.portability().setting_uses))
    })?;
    if own_uses > 0 && all_uses > own_uses && with_settings(hubs_settings, time_settings) != time_settings() {
        return Err(Error::NoFragment("a view or a policy needs other settings than the query".into()));
    }
    Ok(own_uses > 0)
}

fn time_settings() -> [Option<String>; 3] {
    let zone = setting("TimeZone").filter(|zone| !["UTC", "GMT", "Etc/UTC", "Etc/GMT"].contains(&zone.as_str()));
    [zone, setting("DateStyle"), setting("IntervalStyle")]
}
