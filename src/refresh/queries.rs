//! Runs the SQL of a refresh, and keeps each result under a name by which later SQL reads it.

use super::storage;
use crate::catalog::definitions::Definition;
use crate::delta::{Edit, Rows};
use crate::error::Result;
use crate::pg::backend::identity;
use crate::physical::StateTable;
use crate::rows::net::NetChange;
use crate::rows::row_set::RowSet;
use crate::rows::table::Table;
use crate::rows::workspace::Workspace;
use crate::sql::Sql;

pub struct Queries<'a, 'b> {
    pub definition: &'a Definition,
    pub workspace: &'a mut Workspace<'b>,
    /// Whether the table's own policies would hide its rows from the queries that read it.
    pub is_under_own_policies: bool,
}

impl Queries<'_, '_> {
    pub fn run(&mut self, name: &str, query: &Sql) -> Result<Rows> {
        let rows = self.past_own_policies(|| self.workspace.query(query))?;
        self.keep(name, rows)
    }

    /// As [`Table::load_query`].
    pub fn load(&self, table: &Table, query: &Sql) -> Result<Option<u64>> {
        self.past_own_policies(|| table.load_query(self.workspace, query))
    }

    /// No policy applies to a source that is captured, so this lifts only those of the table itself.
    fn past_own_policies<T>(&self, read: impl FnOnce() -> T) -> T {
        if self.is_under_own_policies { identity::unforced(read) } else { read() }
    }

    pub fn keep(&mut self, name: &str, rows: RowSet) -> Result<Rows> {
        Ok(Rows { count: self.workspace.add(name, rows)?, name: name.into() })
    }

    pub fn get(&self, rows: &Rows) -> Result<&RowSet> {
        self.workspace.get(&rows.name)
    }

    /// These columns of the weighted rows, without the rows that cancel in them.
    pub fn consolidate(&mut self, name: &str, columns: Vec<String>, rows: &Rows) -> Result<Rows> {
        let net = net_of(columns, self.get(rows)?)?;
        self.keep(name, net)
    }

    /// As [`Self::consolidate`], for rows that have no name.
    pub fn keep_net(&mut self, name: &str, columns: Vec<String>, rows: &RowSet) -> Result<Rows> {
        self.keep(name, net_of(columns, rows)?)
    }

    /// The stored rows that have one of the keys, or else all of them.
    pub fn fetch(&mut self, name: &str, table: &StateTable, keys: Option<&Rows>) -> Result<Rows> {
        let keys = keys.map(|keys| self.get(keys)).transpose()?;
        let rows = storage::open(self.definition, table)?.fetch(keys)?;
        self.keep(name, rows)
    }

    /// The weighted rows by which the edit would change the table.
    pub fn net_change(&mut self, name: &str, table: &StateTable, edit: Edit<&Rows>) -> Result<Rows> {
        let edit = edit.try_map(|rows| self.get(rows))?;
        let rows = storage::open(self.definition, table)?.consolidate(edit)?.into_rows()?;
        self.keep(name, rows)
    }
}

fn net_of(columns: Vec<String>, rows: &RowSet) -> Result<RowSet> {
    let mut net = NetChange::new(rows.columns(columns.into_iter())?, rows.count());
    net.add_all(rows)?;
    net.into_rows()
}
