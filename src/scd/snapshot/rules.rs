//! A snapshot's options, as they are stored.

use crate::catalog::definitions::Options;
use crate::error::{Error, Result};
use crate::options::{Choice, choice};
use crate::pg::relation::Column;
use crate::query::Statement;
use crate::scd::versions::Versions;
use crate::sql::{Sql, sql};

choice!(Strategy for "strategy" { Timestamp = "timestamp", Check = "check" });
choice!(HardDeletes for "hard_deletes" { Ignore = "ignore", Invalidate = "invalidate", NewRecord = "new_record" });

/// dbt's, which stands in for a missing `updated_at` and dates deletes.
pub fn clock() -> Sql {
    sql!("CAST(pg_catalog.now() AS timestamp)")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub versions: Versions,
    pub strategy: Strategy,
    pub hard_deletes: HardDeletes,
    /// An expression on a row of the source.
    pub updated_at: Sql,
    /// Empty for all.
    pub check_cols: Vec<String>,
    pub id_column: String,
    pub updated_column: String,
}

impl Rules {
    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self {
            versions: Versions::of(options)?.ok_or_else(|| Error::internal("a snapshot has no versions"))?,
            strategy: Strategy::parse(&options.get("strategy")?)?,
            hard_deletes: HardDeletes::parse(&options.get("hard_deletes")?)?,
            updated_at: Sql::trusted(options.get("updated_at")?),
            check_cols: options.all("check_cols"),
            id_column: options.get("id_column")?,
            updated_column: options.get("updated_column")?,
        })
    }

    pub fn to_options(&self) -> Options {
        (self.versions.to_options())
            .with("strategy", [self.strategy.word()])
            .with("hard_deletes", [self.hard_deletes.word()])
            .with("updated_at", [&self.updated_at])
            .with("check_cols", &self.check_cols)
            .with("id_column", [&self.id_column])
            .with("updated_column", [&self.updated_column])
    }

    /// The columns that the snapshot has besides the source's, in dbt's order.
    pub fn own_columns(&self) -> Vec<&String> {
        let Versions { valid_from, valid_to, is_deleted, .. } = &self.versions;
        [&self.id_column, &self.updated_column, valid_from, valid_to].into_iter().chain(is_deleted).collect()
    }

    pub fn refuse_clash(&self, source: &[String]) -> Result<()> {
        let clash = self.own_columns().into_iter().find(|name| source.contains(name));
        clash.map_or(Ok(()), |name| Err(Error::SnapshotColumnTaken(name.clone())))
    }

    /// `updated_at` as a column of a query on these rows.
    pub fn updated_at_in(&self, rows: &Sql) -> Result<Option<Column>> {
        let query = sql!("SELECT {at} FROM ({rows}) AS source", at = self.updated_at, rows);
        Ok(Statement::parse(query.as_str())?.columns().pop())
    }

    /// The columns that take their values from `updated_at`.
    pub fn moment_columns(&self) -> [&String; 3] {
        [&self.updated_column, &self.versions.valid_from, &self.versions.valid_to]
    }

    /// What `valid_to` is in an open version with this start. It is NULL unless `valid_to_current` is later.
    pub fn open_end_after(&self, start: &Sql) -> Sql {
        match &self.versions.valid_to_current {
            Some(end) => sql!("(CASE WHEN {start} < {end} THEN {end} END)", start, end),
            None => sql!("NULL"),
        }
    }

    /// A condition on a row of the snapshot. As in dbt, NULL is an open end whatever `valid_to_current` is.
    pub fn is_open(&self) -> Sql {
        let valid_to = Sql::name(&self.versions.valid_to);
        match &self.versions.valid_to_current {
            Some(end) => sql!("({valid_to} IS NULL OR {valid_to} = {end})", valid_to, end),
            None => sql!("({valid_to} IS NULL)", valid_to),
        }
    }
}
