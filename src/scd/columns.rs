//! The columns of a snapshot or a history, which follow the source's and lose no value. All this runs as its owner.

use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::query::Statement;
use crate::rows::workspace;
use crate::sql::{Class, Sql, Type, sql};

/// A domain's constraints hold for the source's rows now, and not for those of all time.
pub fn declared(column: &Column) -> Sql {
    let of = column.without_domains().declared_type();
    sql!("{name} {of}", name = Sql::name(&column.name), of = of.declaration())
}

/// Tells whether there was anything to do.
fn alter(table: Relation, changes: Vec<Sql>) -> Result<bool> {
    if !changes.is_empty() {
        spi::execute(&sql!("ALTER TABLE {name} {list}", name = table.name()?, list = Sql::list(&changes)))?;
    }
    Ok(!changes.is_empty())
}

/// Adds the source's new columns at the end, and tells whether there were any.
pub fn add_missing(table: Relation, source: &[Column]) -> Result<bool> {
    let present = table.columns();
    let missing = source.iter().filter(|column| !present.iter().any(|it| it.name == column.name));
    alter(table, missing.map(|column| sql!("ADD {column}", column = declared(column))).collect())
}

/// Retypes each column that could not take the values of the source's column of its name.
pub fn widen(table: Relation, source: &[Column]) -> Result<()> {
    let mut changes = Vec::new();
    for own in table.columns() {
        let Some(followed) = source.iter().find(|it| it.name == own.name) else { continue };
        if !holds(&own, followed)?
            && let Some(of) = wider_type(table, &own, &followed.without_domains())?
        {
            let name = Sql::name(&own.name);
            changes.push(sql!(
                "ALTER {name} TYPE {of} USING {value}",
                name,
                of = of.declaration(),
                value = of.cast(&name)
            ));
        }
    }
    alter(table, changes).map(drop)
}

pub fn broken(table: Relation, cause: String) -> Error {
    Error::Broken { table: table.to_string(), cause }
}

/// The source's type, unless that would change a stored value. Where neither type holds the other, it is the one
/// that `UNION` would choose, so that no later value is rounded. Failing that it is text, which takes
/// anything, and `None` if it is text already.
fn wider_type(table: Relation, own: &Column, followed: &Column) -> Result<Option<Type>> {
    let (old, new) = (own.declared_type(), followed.declared_type());
    let both = common_type(&old, &new)?;
    let overlaps = both.as_ref().is_some_and(|it| it.name != new.name) && !holds(followed, own)?;
    match both {
        _ if own.widens_to(followed) || (!overlaps && survives(table, own, &new)?) => Ok(Some(new)),
        Some(both) => Ok(Some(Type { name: both.name, ..old })),
        None => Ok(Some(Type::text()).filter(|text| text.name != old.name)),
    }
}

/// Whether `wide` is known to take every value of `narrow`. A domain may refuse some.
fn holds(wide: &Column, narrow: &Column) -> Result<bool> {
    let of = wide.declared_type();
    Ok((narrow.widens_to(wide) && of.class != Class::Domain)
        || common_type(&of, &narrow.declared_type())?.is_some_and(|common| common.name == of.name))
}

/// The type that holds the values of both, as `UNION` chooses it.
fn common_type(a: &Type, b: &Type) -> Result<Option<Type>> {
    // `UNION` chooses these though they round or cut the other's values.
    const INEXACT: [&str; 3] = ["real", "double precision", "pg_catalog.name"];
    if a.name == b.name {
        return Ok(Some(a.clone()));
    }
    let union = sql!("SELECT CAST(NULL AS {a}) UNION ALL SELECT CAST(NULL AS {b})", a = a.name, b = b.name);
    let chosen = transaction::try_or_none(|| Ok(Statement::parse(union.as_str())?.outputs().pop()))?.flatten();
    Ok(chosen.map(|it| it.of).filter(|of| !INEXACT.contains(&of.name.as_str().trim_end_matches("[]"))))
}

/// Whether every stored value comes back the same from the new type.
fn survives(table: Relation, column: &Column, new: &Type) -> Result<bool> {
    let name = Sql::name(&column.name);
    let changed = sql!(
        "SELECT FROM {table} WHERE {back}::text IS DISTINCT FROM {name}::text LIMIT 1",
        table = table.name()?,
        back = column.declared_type().cast(&new.cast(&name)),
        name
    );
    let look =
        || snapshot::with(SnapshotKind::Latest, || workspace::with(None, |it| Ok(it.query(&changed)?.count() == 0)));
    match transaction::in_subtransaction(|| identity::unforced_on(table, look)) {
        Err(error) if error.is_about_data() || error.is_about_names() => Ok(false),
        other => other,
    }
}
