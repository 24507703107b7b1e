//! A table that is locked, compiled and installed, so that a refresh can begin.

use super::compile::Compiled;
use super::expectations::{kept_rows, store};
use super::row_keys::row_keys;
use crate::capture::{Backlog, Log};
use crate::catalog::definitions::Definition;
use crate::catalog::readers::Subscription;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::physical::StateTable;
use crate::profile::{self, Holder, Work};
use crate::query::Condition;
use crate::rows::pairing::RowKey;
use crate::rows::row_set::RowSet;
use crate::sql::{Sql, sql};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// The weighted rows by which each copy has changed, by the copy's OID.
pub type CopyChanges = BTreeMap<u32, RowSet>;

#[derive(Clone)]
pub struct ReadyTable {
    pub definition: Definition,
    pub compiled: Rc<Compiled>,
    /// With the frontiers that the table had before this refresh.
    pub subscriptions: Vec<Subscription>,
    /// Why the table was installed anew, and so must be rebuilt in this transaction.
    pub reinstalled: Option<String>,
    /// The subscriptions as they were before the table was installed anew. Their logs still hold the pending commits.
    pub former_subscriptions: Vec<Subscription>,
    /// The tables that the pipeline refreshes before this one. Only a table with immutable rows is given them.
    pub pulled_along: Vec<ReadyTable>,
    /// How the copies of the shards' fragments have changed, between the pull and the end of the refresh.
    pub copy_changes: Option<Rc<CopyChanges>>,
}

impl ReadyTable {
    /// For a table that was prepared twice in one refresh: takes over what the `first` time has found.
    pub fn remember(&mut self, first: Self) {
        if first.reinstalled.is_none() {
            return;
        }
        self.reinstalled = first.reinstalled;
        let between = std::mem::replace(&mut self.former_subscriptions, first.former_subscriptions);
        for later in between {
            for former in &mut self.former_subscriptions {
                if former.log.id == later.log.id && former.loss().is_none() {
                    former.outdated.clone_from(&later.outdated);
                }
            }
        }
    }

    /// What is pending in all the table's logs and copies, and the ids of the sources that have any of it.
    pub fn backlog(&self) -> Result<(Backlog, BTreeSet<u32>)> {
        let mut total = Backlog::default();
        let mut changed_sources = BTreeSet::new();
        for subscription in &self.subscriptions {
            let Some(frontier) = &subscription.frontier else { continue };
            let backlog = Log::from(subscription.log).backlog(frontier, &subscription.columns)?;
            if !backlog.is_empty() {
                changed_sources.insert(subscription.log.source.id());
            }
            total = total.plus(backlog);
        }
        for (&copy, changes) in self.copy_changes.iter().flat_map(|all| all.iter()) {
            if changes.count() > 0 {
                changed_sources.insert(copy);
                total.changes += changes.count();
            }
        }
        Ok((total, changed_sources))
    }

    /// Has the profile count the rows that are read from the sources, the stores and the table.
    pub fn watch_reads(&self) {
        profile::during(Work::Measuring, || {
            self.compiled.analysis.relations.iter().copied().for_each(profile::watch_source);
            if let Some(sharded) = self.compiled.sharded() {
                let copies = sharded.copies().filter_map(|copy| Relation::find(&copy.table));
                copies.chain(sharded.sources.values().flatten().copied()).for_each(profile::watch_source);
            }
            let mut stores = Vec::new();
            if let Some(program) = &self.compiled.program {
                let arrangements = program.arrangements.iter().map(|(&id, state)| (id, state));
                stores.extend(program.states().chain(arrangements).map(|(id, state)| (state, Holder::Node(id))));
            }
            stores.push((&self.compiled.whole, Holder::Result));
            for (state, holder) in stores {
                if let Some(table) = Relation::find(&state.table) {
                    profile::watch(table, holder);
                }
            }
            if !self.definition.expectations.is_empty()
                && let Some(violations) = Relation::find(&store::name(&self.definition))
            {
                profile::watch(violations, Holder::Result);
            }
            profile::watch(self.definition.table, Holder::Result);
        })
    }

    /// Whether the table has had its first refresh.
    pub fn is_filled(&self) -> bool {
        self.definition.progress.data_timestamp.is_some()
    }

    /// The condition, if it applies to this refresh. Without a backfill, the first refresh writes every row.
    pub fn immutable_where(&self) -> Option<&Condition> {
        if self.definition.has_immutable_rows() { self.compiled.immutable_where.as_ref() } else { None }
    }

    /// When the table was backfilled, if no refresh has followed yet.
    pub fn backfilled_at(&self) -> Option<Timestamp> {
        if self.is_filled() || !self.definition.has_immutable_rows() { None } else { self.definition.progress.clock }
    }

    /// A query with the table's columns, under the names that `Compiled::whole` has for them.
    pub fn as_rows(&self, query: &Sql) -> Sql {
        under_names_of(&self.compiled.whole, query)
    }

    /// As [`Self::as_rows`], for a query with the columns of `Compiled::judged_query`. Such rows can be written.
    pub fn as_judged_rows(&self, query: &Sql) -> Sql {
        under_names_of(&self.compiled.whole.with_violated(), query)
    }

    /// Takes a query like those of [`Self::as_judged_rows`], and leaves out the rows that an expectation drops.
    pub fn without_dropped(&self, query: Sql) -> Sql {
        match self.compiled.whole.violated {
            Some(violated) => kept_rows(&self.definition, violated, &query),
            None => query,
        }
    }

    pub fn row_keys(&self) -> Result<Vec<RowKey>> {
        row_keys(&self.definition, &self.compiled.analysis.updated_at_columns, self.compiled.implied_key.as_ref())
    }
}

fn under_names_of(table: &StateTable, query: &Sql) -> Sql {
    let list = Sql::list(&table.columns);
    sql!("SELECT {list} FROM ({query}) AS result{names}", list, query, names = table.aliases())
}
