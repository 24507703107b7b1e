//! Runs a history's queries and writes its versions, under the active snapshot and as the history's owner.
//!
//! The result of each query is kept under a name, by which the next query reads it:
//! `changes` or `present`, then `states`, `latest`, `timeline` and `versions`.

use super::layout::{Content, HistoryLayout};
use super::{repair, states, versions};
use crate::catalog::builder_options::Options;
use crate::catalog::definitions::{self, Definition};
use crate::delta::Edit;
use crate::error::{Error, Result};
use crate::pg::backend::identity;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::profile::{self, Work};
use crate::refresh;
use crate::rows::row_set::RowSet;
use crate::rows::table::Table;
use crate::rows::workspace::{self, Workspace};
use crate::rows::writer::RowCounts;
use crate::scd::interference;
use crate::scd::long_keys::with_room_for_long_keys;
use crate::scd::stored_keys::claim_stored_keys;
use crate::sql::Sql;

/// With these settings a key's latest version is one step down an index, whatever the statistics say.
const PLANNER_SETTINGS: [&str; 3] = ["jit=off", "random_page_cost=1", "enable_indexscan=on"];

pub struct Recorder<'a, 'b> {
    table: Relation,
    layout: &'a HistoryLayout,
    pub workspace: &'a mut Workspace<'b>,
}

/// `work` runs a second time if it has met a key that is too long for the history's index.
pub fn with_recorder<T>(
    definition: &Definition,
    layout: &HistoryLayout,
    work: impl Fn(Recorder) -> Result<T>,
) -> Result<T> {
    let table = definition.table;
    // Only a transaction that is writing the table can claim surrogate keys.
    table.lock(LockMode::RowExclusive);
    if claim_stored_keys(definition)? {
        note_claims(table)?;
    }
    let compare = || workspace::with(None, |workspace| work(Recorder { table, layout, workspace }));
    let record = || profile::during(Work::Compare, compare);
    let as_owner = || {
        refresh::as_owner(definition, || {
            identity::unforced_on(table, || identity::with_settings(&PLANNER_SETTINGS, record))
        })
    };
    match with_room_for_long_keys(definition, as_owner) {
        // Versions are written by their `ctid`, which the owner's correction may have changed. PostgreSQL has no
        // SQLSTATE for that.
        Err(error) if error.to_string().starts_with("tuple concurrently ") => {
            Err(Error::CorrectedSince(table.to_string()))
        }
        other => other,
    }
}

/// Spares later refreshes from reading all the stored keys again.
fn note_claims(table: Relation) -> Result<()> {
    let mut definition = definitions::get(table)?;
    if let Options::History(options) = &mut definition.options {
        options.type2.claims_keys = true;
    }
    definition.save()
}

pub fn sum(one: RowCounts, other: RowCounts) -> RowCounts {
    RowCounts { inserted: one.inserted + other.inserted, deleted: one.deleted + other.deleted }
}

impl Recorder<'_, '_> {
    /// Keeps the query's rows under this name.
    pub fn keep(&mut self, name: &str, query: &Sql) -> Result<()> {
        let rows = self.workspace.query(query)?;
        self.workspace.add(name, rows)?;
        Ok(())
    }

    /// Keeps the source's rows, which the query gives, as `present`.
    pub fn keep_present(&mut self, query: &Sql) -> Result<()> {
        let rows = profile::during(Work::Query, || self.workspace.query(query))?;
        let count = self.workspace.add("present", rows)?;
        profile::note(Work::Query, |figures| figures.rows_out = Some(count));
        Ok(())
    }

    pub fn finds(&self, query: &Sql) -> Result<bool> {
        Ok(self.workspace.query(query)?.count() > 0)
    }

    /// Puts the states of each key after its latest version.
    pub fn line_up(&mut self, states: &Sql) -> Result<()> {
        self.keep("states", states)?;
        self.keep("latest", &versions::latest(self.layout))?;
        self.keep("timeline", &versions::timeline(self.layout))
    }

    /// Writes the versions for the states that are lined up.
    pub fn write_versions(&mut self) -> Result<RowCounts> {
        let open = self.workspace.query(&versions::open(self.layout))?;
        self.replace(&open, &versions::of_timeline(self.layout))
    }

    /// Writes the first version of each row in `present`.
    pub fn write_first_versions(&mut self, moment: &Sql) -> Result<RowCounts> {
        let no_rows = self.open_table()?.no_rows();
        self.replace(&no_rows, &versions::first(self.layout, moment))
    }

    /// Gives the open versions the values that `changes` leaves them with, and starts no version.
    pub fn correct_open_versions(&mut self) -> Result<RowCounts> {
        self.line_up(&states::logged(self.layout))?;
        let open = self.workspace.query(&versions::open(self.layout))?;
        self.replace(&open, &repair::corrected_versions(self.layout))
    }

    /// Writes the rows of a query in place of the stored rows `old`.
    fn replace(&mut self, old: &RowSet, query: &Sql) -> Result<RowCounts> {
        self.keep("versions", query)?;
        let new = self.workspace.get("versions")?;
        let write = || self.open_table()?.write(Edit::Replace { old, new }, false);
        let written = match profile::during(Work::WriteVersions, write) {
            Err(Error::TriggerInterferes(_)) => return Err(interference::blame(self.table)?),
            outcome => outcome?.0,
        };
        profile::note(Work::Compare, |figures| *figures.rows_out.get_or_insert(0) += new.count());
        profile::note(Work::WriteVersions, |figures| *figures.rows_out.get_or_insert(0) += written.total());
        interference::refuse(self.table, self.workspace, &versions::altered(self.layout))?;
        Ok(written)
    }

    fn open_table(&self) -> Result<Table> {
        let names: Vec<_> = self.layout.fields.iter().map(|field| Some(field.alias.to_string())).collect();
        let mut key: Vec<_> = self.layout.key_fields().map(|field| field.alias.to_string()).collect();
        key.push(self.layout.alias_of(Content::ValidFrom).to_string());
        Ok(Table::open(self.table, &names, &key, None)?.letting_triggers_edit())
    }
}
