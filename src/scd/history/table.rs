//! The history's table, and how its columns follow the source and the options. All this runs as the table's owner.

use crate::catalog::builder_options::Type2Options;
use crate::error::Result;
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Column, Relation};
use crate::refresh::altering;
use crate::scd::{columns, type2};
use crate::sql::{QualifiedName, Sql, Type, sql};

/// A query for the columns of the source that a history can follow.
pub fn source_query(source: Relation, name: &QualifiedName) -> Sql {
    let columns = Sql::list(source.stored_columns().iter().map(|column| Sql::name(&column.name)));
    sql!("SELECT {columns} FROM {name}", columns, name)
}

/// The table's primary key finds a key's latest version, and serves an as-of join.
pub fn create(name: &QualifiedName, source: Relation, options: &Type2Options) -> Result<Relation> {
    let [version_sk, durable_sk, valid_from, valid_to, is_current] = type2::added_names(options);
    spi::execute(&sql!(
        "CREATE TABLE {name} ({columns}, {version_sk} text, {durable_sk} text, {valid_from} timestamptz,
             {valid_to} timestamptz, {is_current} boolean NOT NULL, PRIMARY KEY ({key}, {valid_from}))",
        name,
        columns = Sql::list(source.stored_columns().iter().map(columns::declared)),
        key = Sql::list(&options.versions.key),
        version_sk,
        durable_sk,
        valid_from,
        valid_to,
        is_current
    ))?;
    Relation::get(name)
}

/// Adds the source's new columns, except those in `left_out`, and widens the columns that could not hold its values.
pub fn follow_columns(table: Relation, options: &Type2Options, source: Relation, left_out: &[Column]) -> Result<()> {
    let mut wanted = source.stored_columns();
    wanted.retain(|column| !left_out.iter().any(|other| other.is(column)));
    type2::refuse_clash(&options.added, &source.described(), &columns::names(&wanted))?;
    columns::widen(table, &wanted)?;
    columns::add_missing(table, &wanted)?;
    Ok(())
}

/// Gives the added columns their new names, and the open versions their new end.
pub fn convert(table: Relation, before: &Type2Options, after: &Type2Options) -> Result<()> {
    let name = table.name()?;
    for (from, to) in type2::added_names(before).into_iter().zip(type2::added_names(after)) {
        if from != to {
            let rename = sql!("ALTER TABLE {name} RENAME {from} TO {to}", name, from, to);
            altering::changing_columns(table, || spi::execute(&rename))?;
        }
    }
    if before.versions.valid_to_current == after.versions.valid_to_current {
        return Ok(());
    }
    let [_, _, valid_from, valid_to, is_current] = type2::added_names(after);
    let of = Type::timestamptz();
    let end = type2::valid_to(&after.versions, &of, &valid_from, of.cast(&sql!("NULL")));
    let update = sql!("UPDATE {name} SET {valid_to} = {end} WHERE {is_current}", name, valid_to, end, is_current);
    identity::unforced_on(table, || spi::execute(&update))
}
