//! The steps of a refresh, run without writing. `docs/design/live-views.md` explains the method.
//!
//! A write goes to the table's overlay. Every later read of that table sees its stored rows, less those that the
//! overlay hides, plus those that it adds. So no rule needs to know that it runs in a preview.
//!
//! A dynamic table upstream that is behind is read in the same way. Its own preview tells what to hide and what to add.

use super::queries::Queries;
use super::storage;
use crate::catalog::definitions::Definition;
use crate::catalog::readers::{self, Subscription};
use crate::delta::{Edit, Rows};
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::physical::StateTable;
use crate::plan::Col;
use crate::rows::overlay::{self, Overlay};
use crate::rows::table::Table;
use crate::sql::{QualifiedName, Sql, sql};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// So many pairs of rows are compared in no time worth saving.
const FEW_PAIRS: f64 = 1e6;

/// About how many pairs of rows are compared in the time that the whole query takes for a row of a source.
const PAIRS_PER_SOURCE_ROW: f64 = 20.0;

/// The state of one preview. That of a refresh stays empty.
#[derive(Default)]
pub struct Preview {
    /// What would have been written to each table, by the table's name.
    overlays: BTreeMap<QualifiedName, (StateTable, Overlay)>,
    /// The dynamic tables upstream that are behind.
    upstream: BTreeMap<Relation, Correction>,
}

/// What SQL has to hide of a table's stored rows, and to add to them.
#[derive(Clone)]
struct Correction {
    table: QualifiedName,
    /// Each column that is read, with its value in a row of `added`.
    columns: Vec<(Sql, Sql)>,
    /// Both have a `tid` in the column `place`.
    hidden: Rows,
    added: Rows,
}

impl Preview {
    /// Opens the table as it would be by now.
    pub fn open(&self, definition: &Definition, state: &StateTable) -> Result<Table> {
        let table = storage::open(definition, state)?;
        match self.overlays.get(&state.table) {
            Some((_, overlay)) => table.with_overlay(overlay),
            None => Ok(table),
        }
    }

    /// Notes what the edit would write. If there is a `name`, gives that difference as weighted rows.
    pub fn write(
        &mut self,
        queries: &mut Queries,
        name: Option<String>,
        state: &StateTable,
        edit: Edit<&Rows>,
    ) -> Result<Option<Rows>> {
        let definition = queries.definition;
        // An edit that brings its old rows searches for none.
        let table =
            if edit.old().is_some() { storage::open(definition, state)? } else { self.open(definition, state)? };
        let (_, overlay) = match self.overlays.entry(state.table.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert((state.clone(), table.empty_overlay())),
        };
        let difference = table.preview(edit.try_map(|rows| queries.get(rows))?, overlay, name.is_some())?;
        match name.zip(difference) {
            Some((name, difference)) => Ok(Some(queries.keep(&name, difference)?)),
            None => Ok(None),
        }
    }

    /// What would have been written to the table of this name.
    pub fn written_to(&self, name: &QualifiedName) -> Option<&(StateTable, Overlay)> {
        self.overlays.get(name)
    }

    /// Previews the dynamic table that the subscription is to. That is a read of its live changes like any other, so it
    /// needs the same rights.
    pub fn add_upstream(&mut self, queries: &mut Queries, subscription: &Subscription) -> Result<()> {
        let source = subscription.log.source;
        let table = source.name()?;
        let id = i64::from(source.id());
        let live = sql!("SELECT * FROM freshet.live_changes('{id}'::pg_catalog.regclass, NULL::{table})", id, table);
        let changes = queries.run(&format!("upstream_{id}"), &live)?;
        if changes.count == 0 {
            return Ok(());
        }
        let hidden = sql!("SELECT removed AS place FROM {changes} WHERE removed IS NOT NULL", changes);
        let added =
            sql!("SELECT added, '(0,0)'::pg_catalog.tid AS place FROM {changes} WHERE removed IS NULL", changes);
        let names = subscription.columns.iter().map(|name| Sql::name(name));
        let correction = Correction {
            table,
            columns: names.map(|name| (name.clone(), sql!("(added).{name}", name))).collect(),
            hidden: queries.run(&format!("hidden_{id}"), &hidden)?,
            added: queries.run(&format!("added_{id}"), &added)?,
        };
        self.upstream.insert(source, correction);
        Ok(())
    }

    pub fn has_change_of(&self, source: Relation) -> bool {
        self.upstream.contains_key(&source)
    }

    /// The change of these columns of a source: what is `logged`, and what the source's own refresh would write.
    pub fn with_upstream_change(
        &self,
        queries: &mut Queries,
        source: Relation,
        columns: &[(Col, String)],
        logged: Rows,
    ) -> Result<Rows> {
        let Some(Correction { table, hidden, added, .. }) = self.upstream.get(&source) else { return Ok(logged) };
        let list = |row: Sql, weight: Sql| {
            let values = columns.iter().map(|(_, name)| sql!("{row}.{name}", row, name = Sql::name(name)));
            Sql::list(values.chain([weight]))
        };
        let all = sql!(
            "TABLE {logged}
             UNION ALL SELECT {went} FROM {table} AS stored WHERE stored.ctid = ANY (ARRAY(TABLE {hidden}))
             UNION ALL SELECT {came} FROM {added}",
            logged,
            went = list(sql!("stored"), sql!("-1")),
            table,
            hidden,
            came = list(sql!("(added)"), sql!("1")),
            added
        );
        let gross = queries.run(&format!("gross_{logged}"), &all)?;
        queries.consolidate(&logged.name, columns.iter().map(|(column, _)| column.to_string()).collect(), &gross)
    }

    /// The query, with each table in it read as it would be by now.
    pub fn corrected(&self, queries: &mut Queries, subscriptions: &[Subscription], query: &Sql) -> Result<Sql> {
        let mut corrections: Vec<Correction> = self.upstream.values().cloned().collect();
        corrections.retain(|correction| query.reads(&correction.table));
        for (state, overlay) in self.overlays.values() {
            if query.reads(&state.table) {
                corrections.push(Correction::of(queries, state, overlay)?);
            }
        }
        if corrections.is_empty() {
            return Ok(query.clone());
        }

        // An overlay has no index, so each search of its table reads all its new rows.
        let searches = queries.workspace.most_rows_read_by(query);
        let most_pairs = FEW_PAIRS + PAIRS_PER_SOURCE_ROW * readers::source_rows(subscriptions);
        let mut corrected = query.clone();
        let mut definitions = Vec::new();
        for (number, correction) in corrections.iter().enumerate() {
            overlay::require_room(correction.hidden.count, 0)?;
            if searches as f64 * correction.added.count as f64 > most_pairs {
                return Err(Error::NoPreview);
            }
            // The planner takes such a read to cost far more than it does, and would rather scan the whole table.
            queries.workspace.register(&correction.hidden.name, 1)?;
            queries.workspace.register(&correction.added.name, 1)?;
            let name = sql!("previewed_{number}", number);
            let rows = correction.rows(query.as_str().contains("ctid"));
            definitions.push(sql!("{name} AS NOT MATERIALIZED (\n{rows}\n)", name, rows));
            corrected = corrected.with_table_replaced(&correction.table, &name);
        }
        Ok(sql!("WITH {list}\nSELECT * FROM (\n{corrected}\n) AS step", list = Sql::list(definitions), corrected))
    }
}

impl Correction {
    fn of(queries: &mut Queries, state: &StateTable, overlay: &Overlay) -> Result<Self> {
        let table = Relation::get(&state.table)?;
        let mut columns = Vec::new();
        for (stored, column) in table.columns().iter().zip(state.names()) {
            let value = match column {
                Some(column) => column.to_sql(),
                // No rule reads the time at which a row was written.
                None => stored.declared_type().null(),
            };
            columns.push((Sql::name(&stored.name), value));
        }
        Ok(Self {
            table: state.table.clone(),
            columns,
            hidden: queries.keep(&format!("hidden_{}", table.id()), overlay.hidden_rows()?)?,
            added: queries.keep(&format!("added_{}", table.id()), overlay.new_rows()?)?,
        })
    }

    /// A query for the table's rows, in the one form that the planner searches by the table's indexes, also in their
    /// order. A branch of `UNION ALL` must have no `WHERE` of its own for that, so the hidden rows are filtered out above
    /// the union. And the planner cannot repeat a scan of named rows for each search unless it is in a subquery, which
    /// `OFFSET 0` sees to.
    fn rows(&self, shows_ctid: bool) -> Sql {
        let Self { table, columns, hidden, added } = self;
        let names = || columns.iter().map(|(name, _)| name.clone());
        let stored = Sql::list(names().chain([sql!("ctid")]));
        let shown = if shows_ctid { stored.clone() } else { Sql::list(names()) };
        let mut rows = sql!("SELECT {stored} FROM ONLY {table}", stored, table);
        if added.count > 0 {
            let values = Sql::list(columns.iter().map(|(_, value)| value.clone()).chain([sql!("place")]));
            rows = sql!("{rows} UNION ALL (SELECT {values} FROM {added} OFFSET 0)", rows, values, added);
        }
        let all = sql!("SELECT {shown} FROM ({rows}) AS all_rows", shown, rows);
        if hidden.count == 0 { all } else { sql!("{all} WHERE ctid NOT IN (TABLE {hidden})", all, hidden) }
    }
}
