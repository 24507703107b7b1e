//! A type that is dropped with `CASCADE` takes along each column of that type, and each view that has one.
//! freshet's own tables and streams get `text` in its place first. So they do without `CASCADE`, if they alone
//! stand in the way.

use super::raw::Command;
use super::{columns, locks};
use crate::capture::Log;
use crate::catalog::definitions::{self, Definition};
use crate::catalog::system_catalogs::{self, DropTargets};
use crate::catalog::{self, named_locks, streams};
use crate::error::{Error, Result};
use crate::pg::backend::{session, spi};
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;
use crate::query::{Object, RawQuery};
use crate::sql::{Sql, sql};
use crate::{refresh, stream};

pub fn before_drop(command: &Command, drop_targets: &DropTargets) -> Result<()> {
    let is_restricted = command.is_restricted_drop();
    if is_restricted && (!matches!(drop_targets, DropTargets::Types(_)) || session::is_restoring()) {
        return Ok(());
    }
    let typed = system_catalogs::columns_going_with(drop_targets)?;
    if typed.is_empty() || (is_restricted && is_in_use(drop_targets, &typed)?) {
        return Ok(());
    }
    for log in Log::among(&typed.iter().map(|(table, _)| *table).collect::<Vec<_>>())? {
        locks::lock_with_readers(log.source, true)?;
        columns::catch_up_histories(log)?;
        if !definitions::exists(log.source)? {
            let lost = log.source.columns().into_iter().filter(|it| typed.contains(&(log.source, it.name.clone())));
            columns::before_vanishing(log, &lost.collect::<Vec<_>>())?;
        }
    }
    // A history that has caught up may have gained such a column.
    for (relation, column) in system_catalogs::columns_going_with(drop_targets)? {
        if let Some(definition) = definitions::find(relation)? {
            keep_as_text(&definition, &column)?;
        } else if let Some(stream) = streams::among(&vec![relation])?.pop() {
            relation.lock(LockMode::AccessExclusive);
            drop_expressions_on(relation, &column)?;
            if !stream::release_type(&stream, &column)? {
                return Err(would_lose(
                    relation,
                    &column,
                    "something depends on it, or on the stream's whole row".into(),
                ));
            }
        } else if let Ok(name) = relation.name()
            && name.schema == "freshet"
            && name.name.starts_with("store_")
        {
            catalog::execute(&sql!("DROP TABLE {name}", name))?;
        }
    }
    Ok(())
}

/// Whether the types are more than a leftover from sources that have moved on to others.
fn is_in_use(drop_targets: &DropTargets, typed: &[(Relation, String)]) -> Result<bool> {
    for (relation, column) in typed {
        let is_own =
            definitions::exists(*relation)? || relation.name()?.schema == "freshet" || streams::get(*relation).is_ok();
        if !is_own || !system_catalogs::expressions_on(*relation, column)?.is_empty() {
            return Ok(true);
        }
    }
    if let DropTargets::Types(types) = drop_targets { any_query_names(types) } else { Ok(false) }
}

fn any_query_names(types: &[u32]) -> Result<bool> {
    let names: Vec<_> = types.iter().filter_map(|&of| Object::ReadType(of).name()).collect();
    Ok(definitions::all()?.iter().any(|definition| {
        let written = RawQuery::parse(&definition.sql);
        names.iter().any(|name| written.has_type(name))
    }))
}

/// Where that fails, a table that can be computed again loses the column.
fn keep_as_text(definition: &Definition, column: &String) -> Result<()> {
    let table = definition.table;
    named_locks::refresh(table).take(LockMode::Exclusive);
    drop_expressions_on(table, column)?;
    // A cast could be a function of the type's owner.
    let retype = sql!(
        "ALTER TABLE {name} ALTER {column} TYPE pg_catalog.text
         USING CASE pg_catalog.num_nulls({column}) WHEN 0 THEN pg_catalog.concat({column}) END",
        name = table.name()?,
        column = Sql::name(column)
    );
    let retype = || refresh::as_owner(definition, || spi::execute(&retype));
    if !definition.kind.keeps_history() && definition.immutable_where.is_none() {
        return transaction::try_or_none(retype).map(drop);
    }
    transaction::in_subtransaction(retype).map_err(|cause| {
        match cause.sqlstate() == "0A000" || cause.is_about_names() {
            true => would_lose(table, column, cause.to_string()),
            false => cause,
        }
    })
}

/// They would go with the type. Until then they keep the column from changing, or would be evaluated on the text,
/// through a cast that the type's owner may have made.
fn drop_expressions_on(relation: Relation, column: &String) -> Result<()> {
    for (described, statement) in system_catalogs::expressions_on(relation, column)? {
        error::notice(format!("drop cascades to {described}"), format!("It uses column {column} of {relation}."));
        spi::as_role(catalog::owner()?, || spi::execute(&statement))?;
    }
    Ok(())
}

fn would_lose(relation: Relation, column: &str, cause: String) -> Error {
    Error::WouldLoseValues { relation: relation.to_string(), column: column.into(), cause }
}
