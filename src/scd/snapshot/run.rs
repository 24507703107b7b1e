//! One run of a snapshot, after the engine has brought the store up to date.

use super::layout::{ComparedKeys, SnapshotLayout};
use super::{source, steps, table, writes};
use crate::catalog::builder_options::HardDeletes;
use crate::catalog::definitions::Definition;
use crate::error::{Error, KeyFault, Result};
use crate::pg::backend::{identity, spi};
use crate::pg::relation::{Index, Relation};
use crate::pg::transaction::snapshot;
use crate::profile::{self, Work};
use crate::query::OutputColumn;
use crate::refresh::ReadyTable;
use crate::rows::workspace::Workspace;
use crate::rows::writer::RowCounts;
use crate::scd::scale::Scale;
use crate::scd::version_index::VersionIndex;
use crate::scd::{columns, interference};
use crate::sql::{Sql, sql};

/// `changed` is a query for the source's rows that came or went. Without it, every key is compared.
pub fn record(ready: &ReadyTable, workspace: &mut Workspace, changed: Option<&Sql>) -> Result<RowCounts> {
    let definition = &ready.definition;
    let outputs = &ready.compiled.analysis.columns;
    let is_reinstalled = ready.reinstalled.is_some();
    identity::unforced_on(definition.table, || {
        let compared = match changed {
            Some(_) => ComparedKeys::Changed,
            None => add_new_columns(definition)?,
        };
        if is_reinstalled {
            let store = Relation::get(&definition.result_table()?)?;
            profile::during(Work::Index(store.to_string()), || index_store(definition, outputs))?;
        }
        snapshot::see_own_writes();
        let layout = SnapshotLayout::new(definition, outputs, compared)?;
        let mut run = Run { table: definition.table, layout, workspace };
        let written = profile::during(Work::Compare, || run.compare_and_write(changed))?;
        if is_reinstalled {
            let versions = &definition.options.snapshot()?.versions;
            let index = || table::ensure_index(definition.table, definition.id, versions);
            profile::during(Work::Index(definition.table.to_string()), index)?;
            let analyze = sql!("ANALYZE {table}", table = definition.table.name()?);
            profile::during(Work::Analyze, || spi::execute(&analyze))?;
        }
        Ok(written)
    })
}

/// Gives the snapshot the columns that the source has gained, ahead of a run that compares every key.
fn add_new_columns(definition: &Definition) -> Result<ComparedKeys> {
    let store = Relation::get(&definition.result_table()?)?;
    let has_new_columns = columns::add_missing(definition.table, &source::stored_columns(store))?;
    Ok(if has_new_columns { ComparedKeys::AllWithNewColumns } else { ComparedKeys::All })
}

/// Indexes the store on the key. The engine has done so already if it has found the same key in the query.
fn index_store(definition: &Definition, outputs: &[OutputColumn]) -> Result<()> {
    let name = definition.result_table()?;
    let store = Relation::get(&name)?;
    let key = source::stored_key(&definition.options.snapshot()?.versions.key, outputs);
    let is_in_key = |column: &Option<String>| column.as_ref().is_some_and(|name| key.contains(&Sql::name(name)));
    let is_on_key = |index: &Index| index.columns.len() == key.len() && index.columns.iter().all(is_in_key);
    if !store.indexes().iter().any(is_on_key) {
        let statement = sql!("CREATE INDEX ON {name} ({key})", name, key = Sql::list(&key));
        VersionIndex { table: store, id: definition.id, key }.create(&statement)?;
    }
    spi::execute(&sql!("ANALYZE {name}", name))
}

struct Run<'a, 'b> {
    table: Relation,
    layout: SnapshotLayout<'a>,
    workspace: &'a mut Workspace<'b>,
}

impl Run<'_, '_> {
    fn compare_and_write(&mut self, changed: Option<&Sql>) -> Result<RowCounts> {
        if let Some(changed) = changed {
            self.keep("changed_keys", &steps::keys_of(&self.layout, changed))?;
        }
        self.refuse_null_keys()?;
        let steps = self.keep("steps", &steps::query(&self.layout))?;
        profile::note(Work::Compare, |figures| figures.rows_out = Some(steps));
        if steps == 0 {
            return Ok(RowCounts::default());
        }
        self.refuse(KeyFault::Repeated)?;
        self.refuse(KeyFault::Undated)?;
        self.refuse(KeyFault::SeveralOpen)?;
        if self.key_with(KeyFault::TooEarly)?.is_some() {
            self.make_room()?;
            self.keep("steps", &steps::query(&self.layout))?;
            self.refuse(KeyFault::TooEarly)?;
        }
        let written = profile::during(Work::WriteVersions, || self.write())?;
        profile::note(Work::WriteVersions, |figures| figures.rows_out = Some(written.total()));
        interference::refuse(self.table, self.workspace, &writes::altered_key(&self.layout))?;
        Ok(written)
    }

    /// Keeps the query's rows under this name, and tells how many they are.
    fn keep(&mut self, name: &str, query: &Sql) -> Result<u64> {
        let rows = self.workspace.query(query)?;
        self.workspace.add(name, rows)
    }

    fn refuse_null_keys(&self) -> Result<()> {
        let Some(position) = self.workspace.query(&steps::null_key(&self.layout))?.first_text()? else { return Ok(()) };
        let key = &self.layout.options.versions.key;
        let Some(part) = position.parse::<usize>().ok().and_then(|position| key.get(position)) else { return Ok(()) };
        Err(Error::NullKey { table: self.table.to_string(), part: part.as_str().replace('\n', "") })
    }

    fn key_with(&self, fault: KeyFault) -> Result<Option<String>> {
        self.workspace.query(&steps::key_with(&self.layout, fault))?.first_text()
    }

    fn refuse(&self, fault: KeyFault) -> Result<()> {
        match self.key_with(fault)? {
            Some(key) => Err(Error::Unrecordable { table: self.table.to_string(), key, fault }),
            None => Ok(()),
        }
    }

    /// Helps a key whose last version has no value after its start, because that start is `infinity` or a text that
    /// fills its column.
    fn make_room(&mut self) -> Result<()> {
        match self.layout.scale() {
            Scale::Time(_) => {
                self.workspace.execute(&writes::redate_infinite(&self.layout))?;
            }
            Scale::Text => {
                table::lengthen_moments(self.table, self.layout.options)?;
                self.layout.reread_bound_types(self.table)?;
            }
            Scale::Number | Scale::Other => {}
        }
        Ok(())
    }

    /// Versions are closed first, so that a unique index on the open ones holds throughout.
    fn write(&mut self) -> Result<RowCounts> {
        let records_deletes = self.layout.options.hard_deletes == HardDeletes::NewRecord;
        if records_deletes {
            self.keep("deleted_versions", &writes::deleted_versions(&self.layout))?;
        }
        let closed = self.workspace.execute(&writes::close(&self.layout))?;
        let mut added = self.workspace.execute(&writes::add_versions(&self.layout))?;
        if records_deletes {
            added += self.workspace.execute(&writes::add_deletes(&self.layout))?;
        }
        // Closing a version is an update, which counts as a delete and an insert.
        Ok(RowCounts { inserted: added + closed, deleted: closed })
    }
}
