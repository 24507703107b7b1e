//! Checks the arguments of `create_snapshot`, and turns them into options.

use super::{bounds, source};
use crate::catalog::builder_options::{HardDeletes, SnapshotOptions, Strategy, Versions};
use crate::error::{Error, Result};
use crate::options::{TargetLag, names};
use crate::pg::relation::Relation;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::rows::workspace;
use crate::scd::column_names::ColumnNames;
use crate::scd::scale::Scale;
use crate::scd::{columns, expression};
use crate::sql::{QualifiedName, Sql, sql};

const OWN_COLUMNS: [&str; 5] = ["dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to", "dbt_is_deleted"];

/// The arguments of `create_snapshot`.
pub struct NewSnapshot {
    pub name: QualifiedName,
    pub source: String,
    pub unique_key: Vec<String>,
    pub strategy: Strategy,
    pub updated_at: Option<String>,
    /// An empty list stands for all columns.
    pub check_cols: Vec<String>,
    pub hard_deletes: HardDeletes,
    pub valid_to_current: Option<String>,
    pub column_names: ColumnNames,
    pub target_lag: TargetLag,
    pub adopt: bool,
    pub or_replace: bool,
    pub if_not_exists: bool,
}

impl NewSnapshot {
    /// `rows` is the query for the source, and `existing` is the table that is adopted or replaced.
    pub(super) fn options(&self, rows: &Sql, existing: Option<Relation>) -> Result<SnapshotOptions> {
        let source = SourceRows { rows, columns: source::column_names(rows)? };
        let updated_at = self.updated_at(&source)?;
        let [id_column, updated_column, valid_from, valid_to, is_deleted] = self.column_names.resolve(OWN_COLUMNS)?;
        let key = self.unique_key.iter().map(|text| source.value("unique_key", text)).collect::<Result<_>>()?;
        let valid_to_current = match &self.valid_to_current {
            Some(text) => evaluate_open_end(text, &updated_at, rows)?,
            None => None,
        };
        // Rows that stand for deletes keep their meaning under another `hard_deletes`.
        let has_deletes = existing.is_some_and(|table| columns::type_of(table, &is_deleted).is_some())
            && !source.columns.contains(&is_deleted);
        let marks_deletes = self.hard_deletes == HardDeletes::NewRecord || has_deletes;
        let is_deleted = if marks_deletes { Some(is_deleted) } else { None };
        let options = SnapshotOptions {
            versions: Versions { key, valid_from, valid_to, valid_to_current, is_deleted },
            strategy: self.strategy,
            hard_deletes: self.hard_deletes,
            updated_at,
            check_cols: self.checked_columns(&source)?,
            id_column,
            updated_column,
            full_reason: None,
            fixed_columns: false,
        };
        source::refuse_clash(&options, &source.columns)?;
        Ok(options)
    }

    /// Any sortable type serves while each version starts at its `updated_at`. A run that has to choose a start itself
    /// needs a type in which it can name a later value.
    fn updated_at(&self, source: &SourceRows) -> Result<Sql> {
        let text = match (&self.updated_at, self.strategy) {
            (Some(text), _) => text,
            (None, Strategy::Check) => return Ok(bounds::clock()),
            (None, Strategy::Timestamp) => return Err(Error::NullArgument("with strategy timestamp, updated_at")),
        };
        let value = source.value("updated_at", text)?;
        let of = source::column_for(&value, source.rows)?.without_domains().declared_type();
        let always_rises = self.strategy == Strategy::Timestamp && self.hard_deletes == HardDeletes::Ignore;
        if Scale::of(&of) != Scale::Other || (always_rises && of.equals.is_some()) {
            return Ok(value);
        }
        let valid = format!("a date, a timestamp, a number or text, but this is {}", of.name);
        Err(Error::InvalidOption { option: "updated_at", value: text.into(), valid })
    }

    fn checked_columns(&self, source: &SourceRows) -> Result<Vec<String>> {
        match &self.check_cols[..] {
            // dbt has the word `all` for all columns.
            [word] if word.eq_ignore_ascii_case("all") && source.column(word).is_err() => Ok(Vec::new()),
            list => list.iter().map(|typed| source.column(typed)).collect(),
        }
    }
}

struct SourceRows<'a> {
    rows: &'a Sql,
    columns: Vec<String>,
}

impl SourceRows<'_> {
    fn column(&self, typed: &str) -> Result<String> {
        names::column(typed, &self.columns, "the source")
    }

    /// Reads an argument that is the name of a column, or else an expression.
    fn value(&self, option: &'static str, text: &str) -> Result<Sql> {
        if let Ok(name) = self.column(text) {
            return Ok(Sql::name(&name));
        }
        let (expression, _) = expression::parse(option, text, Some(self.rows))?;
        Ok(expression)
    }
}

/// `valid_to_current` is evaluated once, because a version is known to be open by being equal to it.
fn evaluate_open_end(text: &str, updated_at: &Sql, rows: &Sql) -> Result<Option<Sql>> {
    let value = expression::open_end(text)?;
    let column = source::column_for(&bounds::open_end_like(updated_at, Some(&value)), rows)
        .map_err(|error| error.with_detail("It is in valid_to_current, which must go with updated_at.".into()))?;
    let of = column.without_domains().declared_type().name;
    // JSON has timestamps in a form that reads back the same under any settings.
    let query = sql!("SELECT quote_literal(to_json(CAST({value} AS {of})) #>> ARRAY[]::text[])", value, of);
    let evaluate = || workspace::with(None, |workspace| workspace.query(&query)?.first_text());
    let Some(literal) = snapshot::with(SnapshotKind::Statement, evaluate)? else { return Ok(None) };
    Ok(Some(sql!("CAST({literal} AS {of})", literal = Sql::trusted(literal), of)))
}
