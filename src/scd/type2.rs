//! What histories and type 2 dimensions have in common.

use super::scale::Scale;
use super::surrogate::SurrogateKeys;
use super::versions::Versions;
use super::{ColumnNames, expression};
use crate::catalog::definitions::{Definition, Options};
use crate::error::{Error, Result};
use crate::options::names;
use crate::pg::backend::identity;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::refresh;
use crate::rows::hash::HASHED_COLUMNS;
use crate::rows::workspace;
use crate::sql::{Sql, Type, sql};

/// The columns that are added to those of the source.
#[derive(Clone)]
pub struct Added {
    /// In the order of [`Self::DEFAULTS`].
    pub names: [String; 5],
    pub valid_to_current: Option<Sql>,
}

impl Added {
    const DEFAULTS: [&str; 5] = ["version_sk", "durable_sk", "valid_from", "valid_to", "is_current"];

    pub fn new(names: &ColumnNames, valid_to_current: Option<&str>) -> Result<Self> {
        let valid_to_current = valid_to_current.map(expression::open_end).transpose()?;
        Ok(Self { names: names.resolve(Self::DEFAULTS)?, valid_to_current })
    }

    pub fn of(options: &Options) -> Result<Self> {
        let names = options.all("added").try_into().map_err(|_| Error::internal("the catalog lacks added columns"))?;
        Ok(Self { names, valid_to_current: options.find("valid_to_current").map(Sql::trusted) })
    }

    pub fn valid_from(&self) -> &String {
        &self.names[2]
    }

    /// `valid_to` for a version that ends at `until`, or is open if that is NULL. An open version that does not
    /// start before `valid_to_current` has NULL.
    pub fn valid_to(&self, of: &Type, since: &Sql, until: Sql) -> Sql {
        let Some(end) = &self.valid_to_current else { return until };
        // A cast to `date` would cut a timestamp to its day.
        let end = if Scale::of(of).is_date() { sql!("coalesce(CAST(NULL AS date), {end})", end) } else { of.cast(end) };
        sql!("coalesce({until}, CASE WHEN {since} < {end} THEN {end} END)", until, since, end)
    }

    pub fn to_options(&self, key: &[String]) -> Options {
        let [_, _, valid_from, valid_to, _] = self.names.clone();
        let (key, valid_to_current) = (key.iter().map(|it| Sql::name(it)).collect(), self.valid_to_current.clone());
        Versions { key, valid_from, valid_to, valid_to_current, is_deleted: None }
            .to_options()
            .with("added", &self.names)
    }

    pub fn refuse_clash<'a>(&self, source: &str, mut columns: impl Iterator<Item = &'a String>) -> Result<()> {
        match columns.find(|name| self.names.contains(name)) {
            Some(column) => Err(Error::AddedColumnTaken { relation: source.into(), column: column.clone() }),
            None => Ok(()),
        }
    }
}

/// The columns that an option names, each once.
pub fn columns_named(typed: &[String], columns: &[String], relation: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for name in typed {
        let name = names::column(name, columns, relation)?;
        found.extend((!found.contains(&name)).then_some(name));
    }
    Ok(found)
}

/// Bytes that are the same only for identical values, of any types, and are never empty.
pub fn fingerprint(values: impl Iterator<Item = Sql>) -> Sql {
    let values: Vec<Sql> = values.collect();
    let images = values.chunks(HASHED_COLUMNS).map(|part| sql!("freshet.row_image({list})", list = Sql::list(part)));
    sql!("sha256({bytes})", bytes = Sql::join(images, " || ").or(sql!("''::bytea")))
}

/// Text such as `(id, at)=(7, 2026-07-20)`, for an error.
pub fn shown_key<'a>(parts: impl Iterator<Item = (&'a str, &'a Sql)>) -> Sql {
    let (names, values): (Vec<_>, Vec<_>) = parts.unzip();
    let label = Sql::literal(&format!("({})=(", names.join(", ")));
    let values = values.into_iter().map(|value| sql!("coalesce(CAST({value} AS text), 'NULL')", value));
    sql!("concat({label}, {values}, ')')", label, values = Sql::join(values, ", ', ', "))
}

/// Claims the surrogate keys that a table has been given without claims, as by 0.1.0. Tells whether the table needs
/// claims from now on and did not before.
pub fn claim_stored_keys(definition: &Definition) -> Result<bool> {
    let Some(versions) = Versions::of(&definition.options)? else { return Ok(false) };
    if definition.options.find("claims_keys").is_some() {
        return Ok(false);
    }
    let [version_sk, durable_sk, valid_from, ..] = Added::of(&definition.options)?.names.map(|name| Sql::name(&name));
    let table = definition.table;
    let columns: Vec<(Sql, Type)> =
        table.columns().iter().map(|column| (Sql::name(&column.name), column.declared_type())).collect();
    let typed = |name: &Sql| columns.iter().find(|(own, _)| own == name).map(|(own, of)| (own.clone(), of));
    let entity: Option<Vec<_>> = versions.key.iter().map(typed).collect();
    let (Some(entity), Some(start), Some(_), Some(_)) =
        (entity, typed(&valid_from), typed(&durable_sk), typed(&version_sk))
    else {
        return Ok(false);
    };
    let keys = SurrogateKeys::new(definition.id, entity, start);
    if !keys.need_claims() {
        return Ok(false);
    }
    table.lock(LockMode::RowExclusive);
    let query = keys.claim_stored(&sql!("{name}", name = table.name()?), &durable_sk, &version_sk);
    let run = || {
        snapshot::with(SnapshotKind::Latest, || workspace::with(None, |workspace| workspace.query(&query).map(drop)))
    };
    refresh::as_owner(definition, || identity::unforced_on(table, run))?;
    Ok(true)
}
