//! Dynamic tables: what was asked for, what it compiled to, and how its refreshes have gone.
//!
//! A row changes only under the table's refresh lock, or under a lock that keeps refreshes out.

use super::raw::by_key::{self, ColumnValue};
use super::refreshes::Starter;
use super::{formats, latest, query, rows_with, table, update};
use crate::error::{Error, Result};
use crate::options::{Choice, RefreshMode, TargetLag, choice};
use crate::pg::backend::spi::{self, Row};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, invalidation};
use crate::sql::{QualifiedName, Sql};
use std::time::Duration;

choice!(TableKind for "kind" { Query = "query", Snapshot = "snapshot", History = "history", Dimension = "dimension" });

impl TableKind {
    /// Whether its rows are a record of the past, which no query can give again.
    pub fn keeps_history(self) -> bool {
        matches!(self, Self::Snapshot | Self::History)
    }
}

/// What a builder was asked for, each as `name=value`. A name repeats for a list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options(Vec<String>);

impl Options {
    pub fn with(mut self, name: &str, values: impl IntoIterator<Item = impl std::fmt::Display>) -> Self {
        self.0.extend(values.into_iter().map(|value| format!("{name}={value}")));
        self
    }

    /// With each value of this name replaced, in its place.
    pub fn map(mut self, name: &str, replace: impl Fn(&str) -> Result<String>) -> Result<Self> {
        for option in &mut self.0 {
            if let Some(value) = option.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
                *option = format!("{name}={}", replace(value)?);
            }
        }
        Ok(self)
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.0.iter().filter_map(|it| it.strip_prefix(name)?.strip_prefix('=')).map(String::from).collect()
    }

    pub fn find(&self, name: &str) -> Option<String> {
        self.all(name).pop()
    }

    pub fn get(&self, name: &str) -> Result<String> {
        self.find(name).ok_or_else(|| Error::internal(format!("the catalog lacks the option {name}")))
    }
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub table: Relation,
    pub id: i32,
    pub kind: TableKind,
    pub options: Options,
    /// As it was given.
    pub query: String,
    /// Fully qualified. For a snapshot or a history, the query for its source's rows.
    pub sql: Sql,
    pub settings: Vec<String>,
    pub target_lag: TargetLag,
    pub requested_mode: RefreshMode,
    pub immutable_where: Option<String>,
    pub suspended: bool,
    pub built: CompiledInfo,
    pub progress: Progress,
}

/// What the query compiled to when the table was last rebuilt.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompiledInfo {
    pub fingerprint: Option<String>,
    /// `None` if it is refreshed incrementally.
    pub full_reason: Option<String>,
    /// Whether empty logs mean that the table is current.
    pub is_captured: bool,
    /// Whether rows come and go as time passes.
    pub reads_clock: bool,
    /// The columns of its plan for which the stores provide for NULLs.
    pub nullable: Vec<String>,
    /// [`formats::STATE`] of the release that made the stores.
    pub state_format: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    /// `None` until the first refresh.
    pub data_timestamp: Option<Timestamp>,
    /// What `now()` was when the rows were last written.
    pub clock: Option<Timestamp>,
    /// The table was last written straight from its query, so its stores need a rebuild.
    pub stores_behind: bool,
    pub failure_state: FailureState,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailureState {
    pub broken: bool,
    /// In a row.
    pub failures: i32,
    pub last_error: Option<String>,
    /// When the scheduler is to try next, whatever the lag.
    pub retry_at: Option<Timestamp>,
}

fn definition(row: &Row) -> Result<Definition> {
    let lag: Option<Duration> = row.get("lag")?;
    Ok(Definition {
        table: row.get("name")?,
        id: row.get("id")?,
        kind: TableKind::parse(&row.get::<String>("kind")?)?,
        options: Options(row.get("options")?),
        query: row.get("query")?,
        sql: Sql::trusted(row.get("sql")?),
        settings: row.get("settings")?,
        target_lag: TargetLag::parse(&row.get::<String>("target_lag")?, |_| lag)?,
        requested_mode: RefreshMode::parse(&row.get::<String>("requested_mode")?)?,
        immutable_where: row.get("immutable_where")?,
        suspended: row.get("suspended")?,
        built: CompiledInfo {
            fingerprint: row.get("fingerprint")?,
            full_reason: row.get("full_reason")?,
            is_captured: row.get("is_captured")?,
            reads_clock: row.get("reads_clock")?,
            nullable: row.get("nullable")?,
            state_format: row.get("state_format")?,
        },
        progress: Progress {
            data_timestamp: row.get("data_timestamp")?,
            clock: row.get("clock")?,
            stores_behind: row.get("stores_behind")?,
            failure_state: FailureState {
                broken: row.get("broken")?,
                failures: row.get("failures")?,
                last_error: row.get("last_error")?,
                retry_at: row.get("retry_at")?,
            },
        },
    })
}

pub fn find(table: Relation) -> Result<Option<Definition>> {
    latest(|| visible(table))
}

pub fn exists(table: Relation) -> Result<bool> {
    Ok(!latest(|| rows_with("definitions", ("name", &table), |_| Ok(())))?.is_empty())
}

/// As the active snapshot sees it.
pub fn visible(table: Relation) -> Result<Option<Definition>> {
    Ok(rows_with("definitions", ("name", &table), definition)?.pop())
}

pub fn get(table: Relation) -> Result<Definition> {
    table.name()?;
    find(table)?.ok_or_else(|| Error::NotDynamicTable(table.to_string()))
}

pub fn among(tables: &[Relation]) -> Result<Vec<Definition>> {
    latest(|| tables.iter().filter_map(|&table| visible(table).transpose()).collect())
}

pub fn all() -> Result<Vec<Definition>> {
    query("SELECT * FROM freshet.definitions", &[], definition)
}

/// Whether any table has a lag to keep. Safe on the write path.
pub fn any_has_lag() -> Result<bool> {
    Ok(spi::scan(relation()?, |row| row.get::<Option<Duration>>("lag"))?.iter().any(Option::is_some))
}

/// The tables that never fall back to a full refresh for cost. Safe on the write path.
pub fn incremental_only() -> Result<Vec<Relation>> {
    let modes = spi::scan(relation()?, |row| Ok((row.get("name")?, row.get::<String>("requested_mode")?)))?;
    Ok(modes.into_iter().filter(|(_, mode)| mode == RefreshMode::Incremental.word()).map(|(table, _)| table).collect())
}

/// The catalog table, which is invalidated whenever the schedule may have changed.
pub fn relation() -> Result<Relation> {
    table("definitions")
}

pub fn delete(table: Relation) -> Result<()> {
    invalidation::invalidate(relation()?);
    super::key_claims::forget(table)?;
    update("DELETE FROM freshet.definitions WHERE name = $1", &[&table])
}

impl Definition {
    /// The table that is kept equal to `sql`. A snapshot has one on the side, whose changes it records.
    pub fn result_table(&self) -> Result<QualifiedName> {
        match self.kind {
            TableKind::Snapshot => Ok(QualifiedName::internal(format!("store_{}", self.id))),
            _ => self.table.name(),
        }
    }

    /// Whether a refresh of a table that reads this one refreshes it too.
    pub fn is_pulled(&self, starter: Starter) -> bool {
        self.target_lag != TargetLag::Manual && !(self.suspended && starter == Starter::Scheduler)
    }

    pub fn save(&self) -> Result<()> {
        let (mode, lag) = (self.requested_mode.word().to_string(), self.target_lag.text().to_string());
        update(
            "INSERT INTO freshet.definitions (name, id, query, sql, settings, target_lag, lag, requested_mode, suspended,
                 fingerprint, full_reason, is_captured, reads_clock, immutable_where, kind, options, nullable,
                 state_format, options_format)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19)
             ON CONFLICT (name) DO UPDATE SET (query, sql, settings, target_lag, lag, requested_mode, suspended,
                 fingerprint, full_reason, is_captured, reads_clock, immutable_where, options, nullable,
                 state_format, options_format)
                 = ($3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $16, $17, $18, $19)",
            &[
                &self.table, &self.id, &self.query, &self.sql.to_string(), &self.settings, &lag, &self.target_lag.duration(),
                &mode, &self.suspended, &self.built.fingerprint, &self.built.full_reason, &self.built.is_captured,
                &self.built.reads_clock, &self.immutable_where, &self.kind.word().to_string(), &self.options.0,
                &self.built.nullable, &self.built.state_format, &formats::OPTIONS,
            ],
        )?;
        invalidation::invalidate(relation()?);
        self.write_progress()
    }

    /// Writes nothing if there is no news.
    pub fn set_progress(&mut self, progress: Progress) -> Result<()> {
        let before = std::mem::replace(&mut self.progress, progress);
        if before.failure_state != self.progress.failure_state {
            // DDL gets here without the refresh lock, and a write by key fails if it has to wait.
            update("SELECT FROM freshet.definitions WHERE name = $1 FOR UPDATE", &[&self.table])?;
            invalidation::invalidate(relation()?);
        }
        if before == self.progress { Ok(()) } else { self.write_progress() }
    }

    fn write_progress(&self) -> Result<()> {
        let Progress {
            data_timestamp,
            clock,
            stores_behind,
            failure_state: FailureState { broken, failures, last_error, retry_at },
        } = &self.progress;
        let fields: [ColumnValue; _] = [
            ("data_timestamp", data_timestamp),
            ("clock", clock),
            ("stores_behind", stores_behind),
            ("broken", broken),
            ("failures", failures),
            ("last_error", last_error),
            ("retry_at", retry_at),
        ];
        latest(|| by_key::update(relation()?, ("name", &self.table), &fields).map(drop))
    }
}
