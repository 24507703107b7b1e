//! Carries out the steps of a refresh in the database.

use super::install::Prepared;
use super::storage;
use crate::base::error::{Error, Result};
use crate::base::sql::Sql;
use crate::capture::Log;
use crate::delta::{Rows, Runtime, Store};
use crate::pg::net::Net;
use crate::pg::rows::Rowset;
use crate::pg::time::Timestamp;
use crate::pg::workspace::Workspace;
use crate::pg::writer::Written;
use crate::plan::{Col, Source};
use std::collections::BTreeSet;

pub struct Database<'a, 'b> {
    pub prepared: &'a Prepared,
    pub workspace: &'a mut Workspace<'b>,
    /// The ids of the sources that have changes.
    pub changed: &'a BTreeSet<u32>,
    /// To the dynamic table itself.
    pub written: Written,
    /// Whether the table or any store has changed.
    pub wrote: bool,
}

impl Database<'_, '_> {
    fn keep(&mut self, name: String, rows: Rowset) -> Result<Rows> {
        Ok(Rows { count: self.workspace.add(&name, rows)?, name })
    }

    fn get(&self, rows: Option<&Rows>) -> Result<Option<&Rowset>> {
        rows.map(|rows| self.workspace.get(&rows.name)).transpose()
    }
}

impl Runtime for Database<'_, '_> {
    fn pending(&mut self, name: String, source: &Source, columns: &[(Col, String)]) -> Result<Rows> {
        if !self.changed.contains(&source.id) {
            return Ok(Rows { name, count: 0 });
        }
        let subscription = self.prepared.subscriptions.iter().find(|it| it.log.source.id() == source.id);
        let place = subscription.and_then(|it| Some((Log::from(it.log), it.frontier.as_ref()?)));
        let (log, frontier) = place.ok_or_else(|| Error::internal(format!("{} has no log", source.name)))?;
        let columns: Vec<_> = columns.iter().map(|(column, name)| (name.as_str(), column.to_string())).collect();
        self.keep(name, log.net_changes(frontier, &columns)?)
    }

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        self.keep(name, self.workspace.query(sql)?)
    }

    fn net(&mut self, name: String, columns: &[Col], rows: &Rows) -> Result<Rows> {
        let rows = self.workspace.get(&rows.name)?;
        let net = Net::new(rows.columns(columns.iter().map(Col::to_string))?, &[]);
        net.add_all(rows, 1)?;
        self.keep(name, net.into_rows()?)
    }

    fn last_clock(&self) -> Sql {
        self.prepared.definition.progress.clock.unwrap_or_else(Timestamp::transaction_start).to_sql()
    }

    fn null_patterns(&mut self, rows: &Rows, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>> {
        self.workspace.get(&rows.name)?.null_patterns(columns, limit)
    }

    fn fetch(&mut self, name: String, store: &Store, keys: Option<&Rows>) -> Result<Rows> {
        let rows = storage::open(&self.prepared.definition, store)?.fetch(self.get(keys)?)?;
        self.keep(name, rows)
    }

    fn write(&mut self, name: Option<String>, store: &Store, old: Option<&Rows>, new: &Rows) -> Result<Option<Rows>> {
        let table = storage::open(&self.prepared.definition, store)?;
        let (written, difference) = table.write(self.get(old)?, self.workspace.get(&new.name)?, name.is_some())?;
        self.wrote |= written != Written::default();
        if self.prepared.compiled.program.as_ref().is_some_and(|program| program.table().table == store.table) {
            self.written = written;
        }
        name.zip(difference).map(|(name, rows)| self.keep(name, rows)).transpose()
    }
}
