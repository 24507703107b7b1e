//! The queries of `as_of` and `check_history`. They show nothing that the caller may not read.

use super::type2::{Added, columns_named};
use super::versions::Versions;
use crate::catalog::definitions;
use crate::error::{Error, Result};
use crate::options::names;
use crate::pg::backend::identity::{self, Role};
use crate::pg::backend::spi;
use crate::pg::relation::Relation;
use crate::query::Statement;
use crate::rows::result_set::ResultSet;
use crate::rows::workspace;
use crate::sql::{Sql, sql};

/// A builder's versions, and the settings of their creation.
fn built(table: Relation) -> Result<Option<(Versions, Vec<String>)>> {
    let Some(definition) = definitions::find(table)? else { return Ok(None) };
    Ok(Versions::of(&definition.options)?.map(|versions| (versions, definition.settings)))
}

/// Takes the moment as `$1`.
pub fn as_of_query(table: Relation, type_name: &str) -> Result<Sql> {
    let Some((versions, settings)) = built(table)? else { return Err(Error::NoVersions(type_name.into())) };
    let zone = settings.iter().find_map(|it| it.strip_prefix("TimeZone=")).unwrap_or("UTC");
    let columns = table.columns();
    let moment = |name: &String| {
        let of = columns.iter().find(|it| it.name == *name).map(|it| it.base_type());
        match of.as_ref().map(Sql::as_str) {
            Some("timestamp without time zone" | "pg_catalog.date") => {
                Ok(sql!("($1 AT TIME ZONE {zone})", zone = Sql::literal(zone)))
            }
            Some("timestamp with time zone") => Ok(sql!("$1")),
            _ => Err(Error::NotDated { table: table.to_string(), column: name.clone() }),
        }
    };
    let exists = versions.is_deleted.map(|it| sql!(" AND {it} IS DISTINCT FROM 'True'", it = Sql::name(&it)));
    Ok(sql!(
        "SELECT * FROM {table} WHERE {valid_from} <= {start} AND ({valid_to} IS NULL OR {valid_to} > {end}){exists}",
        table = table.name()?,
        valid_from = Sql::name(&versions.valid_from),
        start = moment(&versions.valid_from)?,
        valid_to = Sql::name(&versions.valid_to),
        end = moment(&versions.valid_to)?,
        exists = exists.unwrap_or_default()
    ))
}

/// An argument that is given takes the place of what a builder has stored.
pub fn check_history(
    table: Relation,
    key: Option<Vec<String>>,
    valid_from: Option<String>,
    valid_to: Option<String>,
    output: &ResultSet,
) -> Result<()> {
    let (name, described) = (table.name()?, table.described());
    let (known, settings) = built(table)?.unzip();
    // A builder's key and open end are expressions of its owner's, which must not run with the caller's rights.
    let role = if known.is_some() { table.owner()? } else { Role::current() };
    if role != Role::current() && (!table.is_readable(&table.columns()) || table.has_row_security()) {
        return Err(Error::CheckDenied(described));
    }
    let columns: Vec<String> = table.columns().into_iter().map(|it| it.name).collect();
    let added = definitions::find(table)?.and_then(|definition| Added::of(&definition.options).ok());
    let added_column = |position: usize| {
        let name = &added.as_ref()?.names[position];
        columns.contains(name).then(|| Sql::name(name))
    };
    let durable_sk = added_column(1).filter(|_| key.is_none()).unwrap_or(sql!("NULL::text"));
    let is_current = added_column(4).unwrap_or(sql!("true"));
    let key = match (key, &known) {
        (Some(typed), _) => columns_named(&typed, &columns, &described)?.iter().map(|it| Sql::name(it)).collect(),
        (None, Some(known)) => known.key.clone(),
        (None, None) => return Err(Error::NoVersions(described)),
    };
    let bound = |given: Option<String>, stored: Option<&String>, default: &str| {
        let typed = given.or(stored.cloned()).unwrap_or_else(|| default.into());
        names::column(&typed, &columns, &described).map(|it| Sql::name(&it))
    };
    let since = bound(valid_from, known.as_ref().map(|it| &it.valid_from), "valid_from")?;
    let until = bound(valid_to, known.as_ref().map(|it| &it.valid_to), "valid_to")?;
    let until = match known.and_then(|it| it.valid_to_current) {
        Some(open_end) => {
            sql!(
                "CASE WHEN {is_current} THEN nullif({until}, {open_end}) ELSE {until} END",
                is_current,
                until,
                open_end
            )
        }
        None => until,
    };
    let parts = key.iter().enumerate().map(|(index, part)| sql!("{part} AS k{index}, ", part, index));
    let spans = sql!(
        "SELECT {parts}{since} AS since, {until} AS until, {durable_sk} AS durable_sk FROM {name}",
        durable_sk,
        parts = Sql::join(parts, ""),
        since,
        until,
        name
    );
    let spans = role.run(&settings.unwrap_or_default(), || Statement::parse(spans.as_str()).map(|it| it.deparse()))?;
    let report = || workspace::with(None, |workspace| output.push_all(&workspace.query(&problems(&spans, key.len()))?));
    if role == Role::current() {
        return spi::as_role(role, report);
    }
    // The caller is exempt from the table's row security, so no policy on the owner may hide a version.
    spi::as_role(role, || identity::unforced_on(table, report))
}

fn problems(spans: &Sql, key_parts: usize) -> Sql {
    let parts = || (0..key_parts).map(|index| sql!("k{index}", index));
    let shown = Sql::list(parts().map(|part| sql!("coalesce({part}::text, 'NULL')", part))).or(sql!("''"));
    sql!(
        "WITH spans AS (
             SELECT *, concat_ws(', ', {shown}) AS key, 0 AS whole, since IS NULL OR (until <= since) IS TRUE AS is_empty,
                 format('from %s to %s', coalesce(since::text, 'NULL'), coalesce(until::text, 'the open end')) AS span
             FROM ({spans}) AS spans)
         SELECT 'empty', key, format('The version %s holds no moment.', span) FROM spans WHERE is_empty
         UNION ALL
         SELECT 'overlap', key, format('The version %s starts before an earlier one ends.', span) FROM (
             SELECT *, max(until) OVER earlier > since OR (until IS NOT NULL AND bool_or(until IS NULL) OVER earlier) AS is_early
             FROM spans WHERE NOT is_empty
             WINDOW earlier AS (PARTITION BY {key} ORDER BY since, until ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
         ) AS ordered WHERE is_early
         UNION ALL
         SELECT 'multiple_open', min(key), format('%s versions are open.', count(*)) FROM spans
         WHERE until IS NULL GROUP BY {key} HAVING count(*) > 1
         UNION ALL
         SELECT 'shared_key', key, format('Another key has the surrogate key %s too.', durable_sk) FROM (
             SELECT min(key) AS key, durable_sk, count(*) OVER (PARTITION BY durable_sk) AS sharers
             FROM spans WHERE durable_sk IS NOT NULL GROUP BY {key}, durable_sk
         ) AS entities WHERE sharers > 1
         ORDER BY 2, 1, 3",
        shown,
        spans,
        key = Sql::list(parts()).or(sql!("whole"))
    )
}
