//! Creating, adopting and replacing snapshots. None of these removes a row.

use super::rules::{self, HardDeletes, Rules, Strategy};
use super::{source, table};
use crate::catalog::definitions::{self, CompiledInfo, Definition, Progress, TableKind};
use crate::catalog::{self};
use crate::error::{Error, Result};
use crate::options::{RefreshMode, TargetLag, names};
use crate::pg::backend::identity;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self};
use crate::query::{self, Statement};
use crate::refresh;
use crate::rows::workspace;
use crate::scd::scale::Scale;
use crate::scd::versions::Versions;
use crate::scd::{self, ColumnNames, expression};
use crate::sql::{QualifiedName, Sql, Type, sql};

const OWN_COLUMNS: [&str; 5] = ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"];

pub struct NewSnapshot {
    pub name: QualifiedName,
    pub source: String,
    pub unique_key: Vec<String>,
    pub strategy: Strategy,
    pub updated_at: Option<String>,
    /// Empty for all.
    pub check_cols: Vec<String>,
    pub hard_deletes: HardDeletes,
    pub valid_to_current: Option<String>,
    pub column_names: ColumnNames,
    pub target_lag: TargetLag,
    pub adopt: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

/// The table to adopt, with its writers locked out.
pub fn adoptable(creation: &NewSnapshot) -> Result<Option<Relation>> {
    let found = Relation::find(&creation.name).filter(|_| creation.adopt && !transaction::is_read_only());
    let Some(table) = found else { return Ok(None) };
    if definitions::find(table)?.is_some() {
        return Ok(None);
    }
    if !table.owner()?.is_held() {
        return Err(Error::NotOwner(table.described()));
    }
    if !table.is_permanent_user_table() {
        return Err(Error::NotSnapshot { table: table.to_string(), why: "it is not a logged table".into() });
    }
    table.lock(LockMode::ShareRowExclusive);
    Ok(definitions::find(table)?.is_none().then_some(table))
}

/// `existing` is the table that is adopted or replaced, and `old` is the definition of one that is replaced.
pub fn define(creation: NewSnapshot, existing: Option<Relation>, old: Option<Definition>) -> Result<Definition> {
    let rows = scd::source::query(&creation.source)?;
    let rules = parse_rules(&creation, &rows, existing)?;
    let sql = source::with_key(&rows, &rules.versions.key)?;
    let table = existing.map_or_else(|| table::create_table(&creation.name, &rows, &rules), Ok)?;
    let id = old.as_ref().map_or_else(catalog::next_id, |old| Ok(old.id))?;
    let before = old.as_ref().map(|old| Rules::of(&old.options)).transpose()?;
    let settings = settings(old.as_ref());
    let is_indexed = table.owner()?.run(&settings, || {
        refresh::refuse_cycle(table, &query::analyze(&sql)?)?;
        table::carry_on(table, &rules, before.as_ref())?;
        if before.as_ref().is_some_and(|before| before.versions != rules.versions) {
            table::drop_index(table, id)?;
        }
        table::ensure_index(table, id, &rules)
    })?;
    let unindexed =
        (!is_indexed).then_some("its unique_key calls a function that is not IMMUTABLE, so no index holds it");
    // With no fingerprint, the run compares every key under the new rules.
    let is_same = |old: &&Definition| before.as_ref() == Some(&rules) && old.settings == settings;
    let definition = Definition {
        table,
        id,
        kind: TableKind::Snapshot,
        options: rules.to_options().with("full_reason", unindexed),
        built: old.as_ref().filter(is_same).map_or_else(CompiledInfo::default, |old| old.built.clone()),
        query: creation.source,
        sql,
        settings,
        target_lag: creation.target_lag,
        requested_mode: if is_indexed { RefreshMode::Auto } else { RefreshMode::Full },
        immutable_where: None,
        suspended: old.as_ref().is_some_and(|old| old.suspended),
        progress: old.map_or_else(Progress::default, |old| old.progress),
    };
    Ok(definition)
}

/// A snapshot keeps its first time zone, in which its zoneless timestamps are.
fn settings(old: Option<&Definition>) -> Vec<String> {
    let is_zone = |setting: &String| setting.starts_with("TimeZone=");
    let zone = old.and_then(|old| old.settings.iter().find(|it| is_zone(it)));
    identity::pinned_settings().into_iter().map(|it| zone.filter(|_| is_zone(&it)).cloned().unwrap_or(it)).collect()
}

fn parse_rules(creation: &NewSnapshot, rows: &Sql, existing: Option<Relation>) -> Result<Rules> {
    let names: Vec<String> = Statement::parse(rows.as_str())?.outputs().into_iter().map(|it| it.name).collect();
    let column = |typed: &str| names::column(typed, &names, "the source");
    let value = |option, text: &str| match column(text) {
        Ok(name) => Ok(Sql::name(&name)),
        Err(_) => expression::parse(option, text, Some(rows)).map(|(sql, _)| sql),
    };
    let updated_at = match (&creation.updated_at, creation.strategy) {
        (Some(text), _) => moment(creation, text, value("updated_at", text)?, rows)?,
        (None, Strategy::Check) => rules::clock(),
        (None, Strategy::Timestamp) => return Err(Error::NullArgument("with strategy timestamp, updated_at")),
    };
    let [id_column, updated_column, valid_from, valid_to, is_deleted] = creation.column_names.resolve(OWN_COLUMNS)?;
    // Rows that stand for deletes keep their meaning under another hard_deletes.
    let has_deletes =
        existing.is_some_and(|it| table::type_of(it, &is_deleted).is_some()) && !names.contains(&is_deleted);
    let open_end = |text: &String| constant(text, &updated_at, rows);
    let rules = Rules {
        versions: Versions {
            key: creation.unique_key.iter().map(|text| value("unique_key", text)).collect::<Result<_>>()?,
            valid_from,
            valid_to,
            valid_to_current: creation.valid_to_current.as_ref().map(open_end).transpose()?.flatten(),
            is_deleted: (creation.hard_deletes == HardDeletes::NewRecord || has_deletes).then_some(is_deleted),
        },
        strategy: creation.strategy,
        hard_deletes: creation.hard_deletes,
        updated_at,
        check_cols: match &creation.check_cols[..] {
            // dbt's spelling.
            [all] if all.eq_ignore_ascii_case("all") && column(all).is_err() => Vec::new(),
            typed => typed.iter().map(|typed| column(typed)).collect::<Result<_>>()?,
        },
        id_column,
        updated_column,
    };
    rules.refuse_clash(&names).map(|()| rules)
}

/// An expression's type, under any domain.
fn type_of(value: &Sql, rows: &Sql) -> Result<Type> {
    let query = sql!("SELECT {value} FROM ({rows}) AS source", value, rows);
    let column = Statement::parse(query.as_str())?.columns().pop();
    Ok(column.ok_or_else(|| Error::internal("an expression has no type"))?.without_domains().declared_type())
}

/// `updated_at`. Any sortable type serves while each version starts at it. A run that has to choose a start itself
/// needs a type in which it can name a later value.
fn moment(creation: &NewSnapshot, text: &str, value: Sql, rows: &Sql) -> Result<Sql> {
    let of = type_of(&value, rows)?;
    let always_rises = creation.strategy == Strategy::Timestamp && creation.hard_deletes == HardDeletes::Ignore;
    if Scale::of(&of) != Scale::Other || (always_rises && of.equals.is_some()) {
        return Ok(value);
    }
    let valid = format!("a date, a timestamp, a number or text, but this is {}", of.name);
    Err(Error::InvalidOption { option: "updated_at", value: text.into(), valid })
}

/// `valid_to_current` is evaluated once, because open versions are told by being equal to it.
fn constant(text: &str, updated_at: &Sql, rows: &Sql) -> Result<Option<Sql>> {
    let value = expression::open_end(text)?;
    let detailed = |error: Error| error.with_detail("It is in valid_to_current, which must go with updated_at.".into());
    let of = type_of(&table::open_end_like(updated_at, Some(&value)), rows).map_err(detailed)?.name;
    let value = sql!("CAST({value} AS {of})", value, of);
    // JSON has timestamps in a form that reads back the same under any settings.
    let literal = sql!("SELECT quote_literal(to_json({value}) #>> ARRAY[]::text[])", value);
    let literal =
        snapshot::with(SnapshotKind::Statement, || workspace::with(None, |it| it.query(&literal)?.first_text()))?;
    Ok(literal.map(|literal| sql!("CAST({literal} AS {of})", literal = Sql::trusted(literal), of)))
}
