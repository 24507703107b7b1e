//! Carries out the steps of a refresh in the database.

use super::install::ReadyTable;
use super::row_keys::row_keys;
use super::session::in_owners_session;
use super::{immutable, storage};
use crate::capture::Log;
use crate::catalog::definitions::Definition;
use crate::delta::{Edit, Rows, Runtime};
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::backend::time::Timestamp;
use crate::physical::StateTable;
use crate::plan::{Col, Source};
use crate::rows::consolidate::Consolidator;
use crate::rows::pairing::RowKey;
use crate::rows::result_set::ResultSet;
use crate::rows::row_set::RowSet;
use crate::rows::workspace::{self, Workspace};
use crate::rows::writer::RowCounts;
use crate::sql::{QualifiedName, Sql};
use std::collections::BTreeSet;

/// Compiling a plan of many small joins takes far longer than running it.
const PLANNING: [&str; 3] = ["jit=off", "from_collapse_limit=8", "join_collapse_limit=8"];

/// With rows this dear and pages this cheap, a join searches an index for each changed row unless about
/// a fifth of the table would be read anyway.
const FOR_CHANGES: [&str; 5] =
    ["cpu_tuple_cost=0.1", "random_page_cost=1", "seq_page_cost=1", "enable_nestloop=on", "enable_indexscan=on"];

pub struct PgRuntime<'a, 'b> {
    pub(super) prepared: &'a ReadyTable,
    pub workspace: &'a mut Workspace<'b>,
    /// The ids of the sources that have changes.
    changed: Option<&'a BTreeSet<u32>>,
    /// If set, nothing is written, and this gets what would be written to the dynamic table.
    preview: Option<&'a ResultSet>,
    /// To the dynamic table itself.
    pub written: RowCounts,
    /// The tables that have changed, or in a preview, would have.
    pub touched: Vec<QualifiedName>,
    /// What to call the change to the query's rows, if it is to be kept.
    pub difference: Option<String>,
    /// Why a step has had to run the whole query.
    pub(super) recomputed: Option<String>,
    /// Whether the table's own policies would hide its rows from the steps that read it.
    is_under_own_policies: bool,
}

impl ReadyTable {
    /// Runs steps as the table's owner. With `changed` they are those of an incremental refresh.
    pub fn run<T>(
        &self,
        changed: Option<&BTreeSet<u32>>,
        preview: Option<&ResultSet>,
        steps: impl FnOnce(&mut PgRuntime) -> Result<T>,
    ) -> Result<T> {
        let (plans, tuning) =
            if changed.is_some() { (Some(&self.compiled.plans), &FOR_CHANGES[..]) } else { (None, &[][..]) };
        let is_captured = self.compiled.analysis.captured.is_some();
        let work = |workspace: &mut Workspace| {
            steps(&mut PgRuntime {
                prepared: self,
                workspace,
                changed,
                preview,
                written: RowCounts::default(),
                touched: Vec::new(),
                difference: None,
                recomputed: None,
                is_under_own_policies: is_captured && self.definition.table.has_row_security(),
            })
        };
        let tuned = || identity::with_settings(&[&PLANNING, tuning].concat(), || workspace::with(plans, work));
        if is_captured { as_owner(&self.definition, tuned) } else { in_owners_session(&self.definition, tuned) }
    }

    pub(super) fn row_keys(&self) -> Result<Vec<RowKey>> {
        row_keys(&self.definition, &self.compiled.analysis.updated_at_columns, self.compiled.implied_key.as_ref())
    }
}

/// Runs the owner's SQL with the settings of creation, and lets it leave nothing in another role's session.
pub fn as_owner<T>(definition: &Definition, work: impl FnOnce() -> Result<T>) -> Result<T> {
    definition.table.owner()?.run(&definition.settings, work)
}

impl PgRuntime<'_, '_> {
    pub(super) fn keep(&mut self, name: String, rows: RowSet) -> Result<Rows> {
        Ok(Rows { count: self.workspace.add(&name, rows)?, name })
    }

    /// The weighted rows by which the edit would change the store.
    pub(super) fn net_of(&mut self, name: &str, store: &StateTable, edit: Edit<&Rows>) -> Result<Rows> {
        let edit = edit.try_map(|rows| self.workspace.get(&rows.name))?;
        let rows = storage::open(&self.prepared.definition, store)?.consolidate(edit)?.into_rows()?;
        self.keep(name.into(), rows)
    }
}

impl Runtime for PgRuntime<'_, '_> {
    fn pending(&mut self, name: String, source: &Source, columns: &[(Col, String)]) -> Result<Rows> {
        if !self.changed.is_some_and(|changed| changed.contains(&source.id)) {
            return Ok(Rows { name, count: 0 });
        }
        let subscription = self.prepared.subscriptions.iter().find(|it| it.log.source.id() == source.id);
        let place = subscription.and_then(|it| Some((Log::from(it.log), it.frontier.as_ref()?)));
        let (log, frontier) = place.ok_or_else(|| Error::internal(format!("{} has no log", source.name)))?;
        let columns: Vec<_> = columns.iter().map(|(column, name)| (name.as_str(), column.to_string())).collect();
        self.keep(name, log.net_changes(frontier, &columns)?)
    }

    fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        if self.is_preview() && self.touched.iter().any(|table| sql.reads(table)) {
            return Err(Error::NoPreview);
        }
        // No policy applies to a source that is captured, so this lifts only those of the table itself.
        let run = || self.workspace.query(sql);
        let rows = if self.is_under_own_policies { identity::unforced(run) } else { run() };
        self.keep(name, rows?)
    }

    fn consolidate(&mut self, name: String, columns: &[Col], rows: &Rows) -> Result<Rows> {
        let (gross, rows) = (rows, self.workspace.get(&rows.name)?);
        if !rows.has_deletes()? {
            return Ok(gross.clone());
        }
        let net = Consolidator::new(rows.columns(columns.iter().map(Col::to_string))?, &[]);
        net.add_all(rows, 1)?;
        self.keep(name, net.into_rows()?)
    }

    fn is_preview(&self) -> bool {
        self.preview.is_some()
    }

    fn last_clock(&self) -> Sql {
        self.prepared.definition.progress.clock.unwrap_or_else(Timestamp::transaction_start).to_sql()
    }

    fn null_patterns(&mut self, rows: &Rows, columns: usize, limit: usize) -> Result<Option<Vec<Vec<bool>>>> {
        self.workspace.get(&rows.name)?.null_patterns(columns, limit)
    }

    fn fetch(&mut self, name: String, store: &StateTable, keys: Option<&Rows>) -> Result<Rows> {
        let keys = keys.map(|it| self.workspace.get(&it.name)).transpose()?;
        let rows = storage::open(&self.prepared.definition, store)?.fetch(keys)?;
        self.keep(name, rows)
    }

    fn complete(&mut self, name: String, store: &StateTable, rows: &Rows) -> Result<Rows> {
        let rows = storage::open(&self.prepared.definition, store)?.complete(self.workspace.get(&rows.name)?)?;
        self.keep(name, rows)
    }

    fn write(&mut self, name: Option<String>, store: &StateTable, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let prepared = self.prepared;
        let is_result = store.table == prepared.compiled.whole.table;
        let screened = match prepared.frozen().filter(|_| is_result) {
            Some(condition) => Some(immutable::screen(self, store, condition, edit)?),
            None => None,
        };
        let edit = screened.as_ref().map_or(edit, |change| Edit::Apply { change, old: edit.old() });
        let edit = edit.try_map(|rows| self.workspace.get(&rows.name))?;
        let mut table = storage::open(&prepared.definition, store)?;
        if is_result && !prepared.definition.kind.keeps_history() && !self.is_preview() {
            table = table.with_row_keys(prepared.row_keys()?);
        }
        let name = name.or(self.difference.clone().filter(|_| is_result));
        let (written, difference) = match self.preview {
            None => table.write(edit, name.is_some())?,
            Some(output) if is_result => return table.preview(edit, output).map(|()| None),
            Some(_) => (RowCounts::default(), Some(table.consolidate(edit)?.into_rows()?)),
        };
        if is_result {
            self.written = written;
        }
        if written != RowCounts::default() || difference.as_ref().is_some_and(|rows| rows.count() > 0) {
            self.touched.push(store.table.clone());
        }
        name.zip(difference).map(|(name, rows)| self.keep(name, rows)).transpose()
    }
}
