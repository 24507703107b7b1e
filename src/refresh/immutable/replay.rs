//! Works out what each pending commit did to the rows that may have frozen among those commits.
//!
//! A source as it was after a commit is its present rows, less all that its log holds from later commits. The query is
//! run on the sources as they were after each commit, and the difference of two such results is one commit's change.
//! That would be slow for the whole table. So it is done only for the *suspects*: the slices that several commits have
//! touched, and in which a row can have come to meet the condition.
//!
//! | Commit | The log of `cases` | The slice `id = 7` after it | Its change |
//! |---|---|---|---|
//! | before | | `(7, open)` | |
//! | 1 | `-(7, open)`, `+(7, closed)` | `(7, closed)` | `-(7, open)`, `+(7, closed)` |
//! | 2 | `-(7, closed)` | nothing | `-(7, closed)` |
//!
//! A commit is known by its `version`, which rises in the order of the commits.

use super::pending::Pending;
use super::rule::{Rule, image};
use super::slicing::{best_slicing, combines_rows, origins_of_tested};
use super::source::ReplayedSource;
use crate::delta::Rows;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::plan::{Col, Plan};
use crate::query;
use crate::refresh::compile::digest;
use crate::refresh::queries::Queries;
use crate::sql::{Sql, Type, sql};
use std::collections::BTreeMap;

/// One statement runs the query for each commit that touched one of its slices, and on all of them. So its cost is
/// quadratic in their number.
const SLICES_AT_ONCE: usize = 100;

/// The times between which all pending changes were committed.
#[derive(Clone, Copy)]
pub struct Period {
    pub first: Timestamp,
    pub last: Timestamp,
}

pub struct Replay<'a> {
    pub(super) rule: &'a Rule<'a>,
    pending: &'a Pending,
    period: Period,
    /// The sources that have changed or are sliced.
    sources: Vec<ReplayedSource<'a>>,
    /// The column by which the table is sliced. Without one, the whole table is one slice, named `true`.
    slice_column: Option<Col>,
    /// The operator that compares the names of slices.
    equals: Sql,
    /// See [`origins_of_tested`].
    origins: Option<Vec<(Relation, Vec<Sql>)>>,
    /// See [`combines_rows`].
    combines_rows: bool,
    /// A comment that keeps cached plans apart, because rows of one name may have other types in another replay.
    tag: Sql,
}

impl<'a> Replay<'a> {
    /// `plan` is that of `pending.query`, if it has one.
    pub fn new(rule: &'a Rule, pending: &'a Pending, plan: Option<&Plan>, period: Period) -> Self {
        let origins = plan.and_then(|plan| origins_of_tested(rule, pending, plan));
        let slicing = plan.and_then(|plan| best_slicing(rule, pending, plan, origins.as_deref()));
        let mut sources = Vec::new();
        for (table, logged) in &pending.sources {
            let slice = match &slicing {
                Some(slicing) => slicing.values.get(table).cloned(),
                None if logged.has_changed() => Some(sql!("true")),
                None => None,
            };
            if logged.has_changed() || slice.is_some() {
                sources.push(ReplayedSource { logged, columns: Col::numbered(logged.columns.len()), slice });
            }
        }
        let slice_column = slicing.as_ref().map(|slicing| slicing.column);
        let logged_columns: Vec<_> = pending.sources.values().map(|source| &source.columns).collect();
        let tag = digest(&format!("{} {slice_column:?} {logged_columns:?}", pending.query));
        Self {
            rule,
            pending,
            period,
            sources,
            slice_column,
            equals: slicing.map_or(sql!("OPERATOR(pg_catalog.=)"), |slicing| slicing.equals),
            origins,
            combines_rows: plan.is_some_and(combines_rows),
            tag: Sql::trusted(format!("/* {tag} */")),
        }
    }

    /// Whether the query can be run on earlier rows. Those have no primary key, so it cannot if it relies on one to
    /// leave a column such as `json` out of `GROUP BY`.
    pub fn is_possible(&self) -> Result<bool> {
        let mut stand_ins = BTreeMap::new();
        for source in &self.sources {
            stand_ins.insert(source.table(), sql!("TABLE {name}", name = source.table().name()?));
        }
        query::is_valid(&query::substituted(&self.pending.query, &stand_ins)?)
    }

    /// Whether the query is run on all rows of the sources.
    pub fn reads_everything(&self) -> bool {
        self.slice_column.is_none()
    }

    /// The changes of the suspect slices, with `step`, `since`, `until` and `w`. `None` if there is no suspect.
    pub fn history(&self, queries: &mut Queries, net_change: &Rows) -> Result<Option<Rows>> {
        self.read_logs(queries)?;
        self.query(queries, "touches", self.touches())?;
        let suspects = self.find_suspects(queries, net_change)?;
        if suspects.count == 0 {
            return Ok(None);
        }
        self.query(queries, "commits", self.commits())?;
        let mut history = self.history_of_batch(queries, 0)?;
        for batch in 1..(suspects.count as usize).div_ceil(SLICES_AT_ONCE) {
            let earlier = self.query(queries, "earlier_batches", sql!("TABLE {history}", history))?;
            let more = self.history_of_batch(queries, batch)?;
            history = self.query(queries, "history", sql!("TABLE {earlier} UNION ALL TABLE {more}", earlier, more))?;
        }
        Ok(Some(history))
    }

    /// Makes the rows that [`ReplayedSource::changes`] names.
    pub(super) fn read_logs(&self, queries: &mut Queries) -> Result<()> {
        for source in &self.sources {
            let changes = source.read_log(queries)?;
            self.query(queries, source.changes().as_str(), changes)?;
        }
        Ok(())
    }

    pub(super) fn query(&self, queries: &mut Queries, name: &str, query: Sql) -> Result<Rows> {
        queries.run(name, &sql!("{tag} {query}", tag = self.tag, query))
    }

    /// A query for each pair of a slice and a commit that changed a source row of that slice.
    fn touches(&self) -> Sql {
        let mut branches = Vec::new();
        for source in &self.sources {
            if let Some(slice) = &source.slice {
                branches.push(sql!(
                    "SELECT {slice} AS slice, version FROM {changes}",
                    slice,
                    changes = source.changes()
                ));
            }
        }
        sql!("SELECT DISTINCT slice, version FROM ({all}) AS touches", all = Sql::join(branches, " UNION ALL "))
    }

    /// The sources whose changes can affect any slice.
    fn unsliced(&self) -> impl Iterator<Item = &ReplayedSource<'a>> {
        self.sources.iter().filter(|source| source.slice.is_none())
    }

    /// Makes the rows `suspects`, which have each suspect `slice` and its `batch`.
    fn find_suspects(&self, queries: &mut Queries, net_change: &Rows) -> Result<Rows> {
        let freezing = self.find_freezing(queries, net_change)?;
        let mut suspects = sql!("SELECT slice FROM {freezing} GROUP BY slice", freezing);
        if self.rule.can_update_freeze() {
            suspects = sql!("{suspects} UNION {updated}", suspects, updated = self.maybe_frozen_by_update(queries)?);
        }
        if self.rule.key.is_none() {
            // An update can move a row without a key to another slice. Its old version is needed to recognize it.
            let found = self.query(queries, "first_suspects", suspects)?;
            suspects = sql!(
                "TABLE {found} UNION
                 SELECT slice FROM touches WHERE version IN (SELECT version FROM touches WHERE {is_suspect})",
                found,
                is_suspect = self.is_among(queries, &sql!("slice"), &found)?
            );
        }
        let batches = sql!(
            "SELECT slice, (row_number() OVER () - 1) / {size} AS batch FROM ({suspects}) AS suspects",
            size = SLICES_AT_ONCE,
            suspects
        );
        self.query(queries, "suspects", batches)
    }

    /// Makes the rows `freezing`: the `slice` and the tested columns of changed rows that the clock froze in the period.
    fn find_freezing(&self, queries: &mut Queries, net_change: &Rows) -> Result<Rows> {
        let outputs = self.rule.tested.iter().map(|column| sql!("{column}", column)).chain([self.slice_of_output()]);
        let mut changed =
            vec![sql!("SELECT {outputs} AS slice FROM {net_change}", outputs = Sql::list(outputs), net_change)];
        for (source, tested) in self.sliced_origins() {
            changed.push(self.select_tested(source, tested, &source.changes()));
        }
        let freezing = sql!(
            "SELECT DISTINCT ON (slice, {image}) * FROM ({changed}) AS changed WHERE {froze}",
            image = image(&self.rule.tested),
            changed = Sql::join(changed, " UNION ALL "),
            froze = self.rule.froze_between(&self.period.first.to_sql(), &self.period.last.to_sql())
        );
        self.query(queries, "freezing", freezing)
    }

    /// A query for the slices that several commits have touched, and in which a row can meet the condition.
    fn maybe_frozen_by_update(&self, queries: &mut Queries) -> Result<Sql> {
        let least_touches = if self.unsliced().next().is_some() { 1_i64 } else { 2 };
        let busy = sql!("SELECT slice FROM touches GROUP BY slice HAVING count(*) >= {least_touches}", least_touches);
        let busy = self.query(queries, "busy", busy)?;
        if self.origins.is_none() || busy.count == 0 {
            return Ok(sql!("TABLE {busy}", busy));
        }
        let mut candidates = Vec::new();
        for (source, tested) in self.sliced_origins() {
            candidates.push(self.select_tested(source, tested, &source.changes()));
            if self.combines_rows && !self.reads_everything() {
                candidates.push(self.select_tested(source, tested, &source.present()?));
            }
        }
        let is_busy = self.is_among(queries, &sql!("slice"), &busy)?;
        let meets = self.rule.meets(&self.period.last.to_sql());
        let mut branches = vec![sql!("SELECT slice FROM {busy} WHERE false", busy)];
        for rows in candidates {
            branches.push(sql!(
                "SELECT slice FROM ({rows}) AS candidate WHERE {is_busy} AND {meets}",
                rows,
                is_busy,
                meets
            ));
        }
        Ok(Sql::join(branches, " UNION "))
    }

    /// The sources from whose rows the tested columns are computed, each with the values of those columns.
    pub(super) fn sliced_origins(&self) -> Vec<(&ReplayedSource<'a>, &[Sql])> {
        let mut found = Vec::new();
        for (table, tested) in self.origins.iter().flatten() {
            let source = self.sources.iter().find(|source| source.table() == *table && source.slice.is_some());
            found.extend(source.map(|source| (source, &tested[..])));
        }
        found
    }

    /// A query for the tested columns and the `slice` that some rows of a source give.
    fn select_tested(&self, source: &ReplayedSource, tested: &[Sql], rows: &Sql) -> Sql {
        let named =
            tested.iter().zip(&self.rule.tested).map(|(value, column)| sql!("{value} AS {column}", value, column));
        let slice = source.slice.iter().map(|slice| sql!("{slice} AS slice", slice));
        sql!("SELECT {list} FROM {rows}", list = Sql::list(named.chain(slice)), rows)
    }

    pub(super) fn slice_of_output(&self) -> Sql {
        self.slice_column.map_or(sql!("true"), |column| sql!("{column}", column))
    }

    /// A condition on whether the value names one of the slices. An index on the value serves it unless one is NULL.
    pub(super) fn is_among(&self, queries: &mut Queries, value: &Sql, slices: &Rows) -> Result<Sql> {
        let equals_one =
            sql!("({value}) {equals} ANY (SELECT slice FROM {slices})", value, equals = self.equals, slices);
        let nulls = sql!("SELECT FROM {slices} WHERE pg_catalog.num_nulls(slice) = 1", slices);
        if self.query(queries, "null_slices", nulls)?.count == 0 {
            return Ok(equals_one);
        }
        Ok(sql!("({equals_one} OR pg_catalog.num_nulls({value}) = 1)", equals_one, value))
    }

    /// A query for each commit's `version`, `since` and `until`. The times never go back, and lie within the period.
    fn commits(&self) -> Sql {
        let mut causes = vec![sql!("({none}, {none})", none = Type::timestamptz().cast(&sql!("NULL")))];
        for source in self.pending.sources.values() {
            for commit in source.transactions.values().flatten() {
                if let Some(cause) = commit.caused_at {
                    causes.push(sql!("({at}, {cause})", at = commit.at.to_sql(), cause = cause.to_sql()));
                }
            }
            if let Some(cause) = source.own_cause {
                causes.push(sql!(
                    "({at}, {cause})",
                    at = Timestamp::transaction_start().to_sql(),
                    cause = cause.to_sql()
                ));
            }
        }
        let logged =
            self.sources.iter().map(|source| sql!("SELECT version, committed_at FROM {name}", name = source.changes()));
        sql!(
            "SELECT version, greatest(least(cause, until), {first}) AS since, until FROM (
               SELECT version, min(cause) AS cause,
                 greatest(least(max(max(committed_at)) OVER (ORDER BY version), {last}), {first}) AS until
               FROM ({logged}) AS logged LEFT JOIN (VALUES {causes}) AS causes(committed_at, cause) USING (committed_at)
               GROUP BY version
             ) AS commits",
            first = self.period.first.to_sql(),
            last = self.period.last.to_sql(),
            logged = Sql::join(logged, " UNION ALL "),
            causes = Sql::list(causes)
        )
    }

    fn history_of_batch(&self, queries: &mut Queries, batch: usize) -> Result<Rows> {
        let slices = self.query(queries, "slices", sql!("SELECT slice FROM suspects WHERE batch = {batch}", batch))?;
        let mut earlier_sources = BTreeMap::new();
        for source in &self.sources {
            self.prepare_undo(queries, source, &slices)?;
            earlier_sources.insert(source.table(), source.after_cut());
        }
        let cuts = self.find_cuts(queries, &slices)?;
        // The rows after a cut come with that step, and go with the next. Those that stay cancel out.
        let states = sql!(
            "SELECT {list} FROM (
               SELECT version, since, until, lead(version) OVER ordered AS next_version,
                 lead(since) OVER ordered AS next_since, lead(until) OVER ordered AS next_until
               FROM (TABLE {cuts} UNION ALL SELECT -1, NULL, NULL) AS cuts WINDOW ordered AS (ORDER BY version)
             ) AS cut,
             LATERAL (SELECT * FROM ({query}) AS earlier OFFSET 0) AS earlier{aliases},
             LATERAL (VALUES (cut.version, cut.since, cut.until, 1), (next_version, next_since, next_until, -1))
               AS side(step, since, until, w)
             WHERE side.step >= 0 AND {is_suspect}",
            list = Sql::list(
                self.rule.table.columns.iter().map(|column| sql!("{column}", column)).chain([sql!("side.*")])
            ),
            cuts,
            query = query::substituted(&self.pending.query, &earlier_sources)?,
            aliases = self.rule.table.aliases(),
            is_suspect = self.is_among(queries, &self.slice_of_output(), &slices)?
        );
        let states = self.query(queries, "states", states)?;
        let mut columns: Vec<String> = self.rule.table.columns.iter().map(Col::to_string).collect();
        columns.extend(["step", "since", "until"].map(String::from));
        queries.consolidate("batch_history", columns, &states)
    }

    /// Makes the rows that [`ReplayedSource::undo`] names. The present rows have no `version`.
    fn prepare_undo(&self, queries: &mut Queries, source: &ReplayedSource, slices: &Rows) -> Result<Rows> {
        let is_needed = match &source.slice {
            Some(slice) => self.is_among(queries, slice, slices)?,
            None => sql!("true"),
        };
        let undo = sql!(
            "SELECT {present_list} FROM {present} WHERE {is_needed}
             UNION ALL SELECT {undone_list} FROM {changes} WHERE {is_needed}",
            present_list = source.list_with(sql!("CAST(NULL AS bigint) AS version, 1 AS w")),
            present = source.present()?,
            is_needed,
            undone_list = source.list_with(sql!("version, -w")),
            changes = source.changes()
        );
        self.query(queries, source.undo().as_str(), undo)
    }

    /// The commits after which the query is to be run, each with the times of the changes since the cut before.
    fn find_cuts(&self, queries: &mut Queries, slices: &Rows) -> Result<Rows> {
        let is_suspect = self.is_among(queries, &sql!("slice"), slices)?;
        let mut versions = vec![sql!("SELECT version FROM touches WHERE {is_suspect}", is_suspect)];
        versions.extend(self.unsliced().map(|source| sql!("SELECT version FROM {name}", name = source.changes())));
        let commits = sql!(
            "SELECT version, since, until FROM commits WHERE version IN ({versions})",
            versions = Sql::join(versions, " UNION ALL ")
        );
        if self.rule.can_update_freeze() {
            return self.query(queries, "cuts", commits);
        }
        // Only the clock freezes rows, so commits between which it froze none are one step.
        let cuts = sql!(
            "SELECT max(version) AS version, min(since) AS since, max(until) AS until FROM (
               SELECT *, count(*) FILTER (WHERE EXISTS (SELECT FROM freezing WHERE {is_suspect} AND {froze}))
                 OVER (ORDER BY version) AS step
               FROM (SELECT *, lag(since) OVER (ORDER BY version) AS previous FROM ({commits}) AS commits) AS commits
             ) AS commits GROUP BY step",
            is_suspect,
            froze = self.rule.froze_between(&sql!("previous"), &sql!("until")),
            commits
        );
        self.query(queries, "cuts", cuts)
    }
}
