//! What a reader needs captured of one source, and how a log is made or extended to capture it.

use super::log::Log;
use crate::catalog::readers;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Need {
    pub source: Relation,
    pub columns: BTreeSet<String>,
    /// The log that the reader has of the source already. A source can have several.
    own_log: Option<i32>,
}

impl Need {
    pub fn new(source: Relation, columns: &BTreeSet<String>, own_logs: &[Log]) -> Self {
        let own_log = own_logs.iter().find(|log| log.source == source).map(|log| log.id);
        Self { source, columns: columns.clone(), own_log }
    }

    fn log(&self) -> Result<Option<Log>> {
        match self.own_log {
            Some(id) => Ok(Some(Log { id, source: self.source })),
            None => Log::of(self.source),
        }
    }

    /// The log, if it captures all the columns.
    pub fn met_by(&self) -> Result<Option<Log>> {
        Ok(self.log()?.filter(|log| log.captures(&self.columns)))
    }

    /// Whether [`Self::meet`] would have to replace the log or its row type, which locks out the source's readers too.
    pub fn must_replace_log(&self) -> Result<bool> {
        let Some(log) = self.log()? else { return Ok(false) };
        if !log.is_whole() {
            return Ok(true);
        }
        let logged = log.columns()?;
        Ok(log.room()? < self.columns.iter().filter(|name| !logged.contains(name)).count())
    }

    /// Gives the source a log that captures the columns. Its writers wait until this transaction ends.
    pub fn meet(&self) -> Result<Log> {
        let parts = self.source.lock_tree(LockMode::ShareRowExclusive);
        let log = match self.log()? {
            Some(log) if log.is_whole() => {
                if !log.watches(&parts) {
                    log.mark_gap("was without its capture triggers", None);
                    log.mend_triggers(&parts)?;
                }
                log
            }
            Some(damaged) => {
                damaged.drop()?;
                Log::create(self.source)?
            }
            None => Log::create(self.source)?,
        };
        log.watch(&parts)?;
        capture_columns(log, &self.columns)?;
        Ok(log)
    }
}

impl Log {
    fn is_whole(self) -> bool {
        self.table().is_ok() && self.row_type().is_ok()
    }

    /// Whether every change to these columns is being logged.
    pub fn captures<'a>(self, columns: impl IntoIterator<Item = &'a String>) -> bool {
        if self.table().is_err() || !self.watches(&self.source.lock_tree(LockMode::AccessShare)) {
            return false;
        }
        let Ok(logged) = self.columns() else { return false };
        columns.into_iter().all(|name| logged.contains(name))
    }
}

fn capture_columns(log: Log, columns: &BTreeSet<String>) -> Result<()> {
    let mark_gap = |column: &str| log.mark_gap(&format!("has lost or changed its column {column}"), Some(column));
    let sound = log.columns()?;
    for column in log.retain_columns(|name| sound.contains(name))? {
        mark_gap(&column);
    }
    let missing: Vec<&String> = columns.iter().filter(|name| !sound.contains(name)).collect();
    let subscriptions = readers::subscriptions_to(log.id)?;
    for column in &missing {
        // A reader that counts on a column which had left the log would not notice once it is back.
        if subscriptions.iter().any(|subscription| subscription.columns.contains(column)) {
            mark_gap(column);
        }
    }
    let mut added = log.source.columns();
    added.retain(|column| missing.contains(&&column.name));
    log.add_columns(&added)
}
