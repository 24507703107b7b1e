//! `freshet.check_history`, which finds the faults in a table of versions. It shows nothing that the caller may not read.

use super::columns;
use super::type2::columns_named;
use crate::catalog::builder_options::Options;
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

/// An argument that is given takes the place of what a builder has stored.
pub fn check_history(
    table: Relation,
    key: Option<Vec<String>>,
    valid_from: Option<String>,
    valid_to: Option<String>,
    output: &ResultSet,
) -> Result<()> {
    let name = table.name()?;
    let (options, settings) = match definitions::find(table)? {
        Some(definition) if definition.options.versions().is_some() => (definition.options, definition.settings),
        _ => (Options::None, Vec::new()),
    };
    // A builder's key and open end are its owner's expressions, which must not run with the caller's rights.
    let role = if options.versions().is_some() { table.owner()? } else { Role::current() };
    let is_callers_role = role == Role::current();
    if !is_callers_role && (!table.is_readable(&table.columns()) || table.has_row_security()) {
        return Err(Error::CheckDenied(table.described()));
    }

    let checked = CheckedTable { options, columns: columns::names(&table.columns()), described: table.described() };
    let key_parts = checked.key(key.as_deref())?;
    let numbered = key_parts.iter().enumerate().map(|(index, part)| sql!("{part} AS k{index}, ", part, index));
    let spans = sql!(
        "SELECT {key}{since} AS since, {until} AS until, {durable_sk} AS durable_sk FROM {name}",
        key = Sql::join(numbered, ""),
        since = checked.start(valid_from)?,
        until = checked.end(valid_to)?,
        // The stored surrogate keys say nothing about another key than the builder's.
        durable_sk = if key.is_none() { checked.durable_key() } else { sql!("NULL::text") },
        name
    );
    let spans = role.run(&settings, || Statement::parse(spans.as_str()).map(|statement| statement.deparse()))?;
    let query = problems(&spans, key_parts.len());
    let report = || workspace::with(None, |workspace| output.push_all(&workspace.query(&query)?));
    if is_callers_role {
        return spi::as_role(role, report);
    }
    // The caller is exempt from the table's row security, so no policy on the owner may hide a version.
    spi::as_role(role, || identity::unforced_on(table, report))
}

/// Gives the expressions for a version's key and bounds, from the arguments or else from the options.
struct CheckedTable {
    options: Options,
    columns: Vec<String>,
    described: String,
}

impl CheckedTable {
    fn column(&self, typed: &str) -> Result<Sql> {
        Ok(Sql::name(&names::column(typed, &self.columns, &self.described)?))
    }

    fn key(&self, given: Option<&[String]>) -> Result<Vec<Sql>> {
        if let Some(typed) = given {
            let names = columns_named(typed, &self.columns, &self.described)?;
            return Ok(names.iter().map(|name| Sql::name(name)).collect());
        }
        match self.options.versions() {
            Some(versions) => Ok(versions.key.clone()),
            None => Err(Error::NoVersions(self.described.clone())),
        }
    }

    fn start(&self, given: Option<String>) -> Result<Sql> {
        let stored = self.options.versions().map(|versions| versions.valid_from.as_str());
        self.column(given.as_deref().or(stored).unwrap_or("valid_from"))
    }

    /// The end of a version, which is NULL if the version is open.
    fn end(&self, given: Option<String>) -> Result<Sql> {
        let versions = self.options.versions();
        let stored = versions.map(|versions| versions.valid_to.as_str());
        let end = self.column(given.as_deref().or(stored).unwrap_or("valid_to"))?;
        let Some(open_end) = versions.and_then(|versions| versions.valid_to_current.as_ref()) else { return Ok(end) };
        let is_current = match self.options.type2() {
            Some(options) if self.columns.contains(&options.added.is_current) => Sql::name(&options.added.is_current),
            _ => sql!("true"),
        };
        Ok(sql!("CASE WHEN {is_current} THEN nullif({end}, {open_end}) ELSE {end} END", is_current, end, open_end))
    }

    fn durable_key(&self) -> Sql {
        match self.options.type2() {
            Some(options) if self.columns.contains(&options.added.durable_sk) => Sql::name(&options.added.durable_sk),
            _ => sql!("NULL::text"),
        }
    }
}

/// A row for each fault. `spans` has the key as `k0`, `k1` and so on, and then `since`, `until` and `durable_sk`.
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
         UNION ALL
         SELECT 'split_key', min(key), format('The key has %s surrogate keys.', count(DISTINCT durable_sk)) FROM spans
         GROUP BY {key} HAVING count(DISTINCT durable_sk) > 1
         ORDER BY 2, 1, 3",
        shown,
        spans,
        key = Sql::list(parts()).or(sql!("whole"))
    )
}
