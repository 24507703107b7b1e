//! Up to which moment a table is complete.
//!
//! The time of the last refresh understates that. A table that was refreshed at 09:00, and whose sources have not
//! changed since, is complete now. If the first commit that the table has not seen was at 09:40, the table is complete
//! up to 09:40. The logs tell this, so nothing here reads a source or waits for a source that is locked.

use super::graph::{Graph, Table};
use super::redefinition::is_redefined;
use crate::capture::Log;
use crate::catalog::definitions;
use crate::catalog::stalls::{self, Stall};
use crate::catalog::visibility::is_visible;
use crate::error::{Error, Result};
use crate::frontier::Snapshot;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::{Relation, RelationKind};
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::query;
use crate::refresh::is_current_if_logs_are_empty;
use crate::scheduler;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

/// The moment up to which all the relations are complete. `None` if a table among or below them has never been filled.
pub fn data_timestamp(relations: &[Relation]) -> Result<Option<Timestamp>> {
    let mut tables = Vec::new();
    for &relation in relations {
        if !is_visible(relation) && relation.exists() {
            return Err(Error::NotReadable(relation.described()));
        }
        match relation.kind() {
            RelationKind::View => tables.extend(query::relations_under(relation)?),
            _ => tables.push(relation),
        }
    }
    let freshness = Freshness::load()?;
    let mut oldest = Some(freshness.now);
    for table in tables {
        // `None` is less than any time.
        oldest = oldest.min(freshness.data_timestamp(table)?);
    }
    Ok(oldest)
}

/// The data timestamps for one statement. Each is worked out once, when it is first needed.
pub struct Freshness {
    pub graph: Graph,
    pub now: Timestamp,
    /// By each table whose rows the subscription brings.
    pub stalls: BTreeMap<Relation, Stall>,
    known: RefCell<BTreeMap<Relation, Option<Timestamp>>>,
}

thread_local! {
    /// What a query that is still running has loaded, and under which view of the database.
    static IN_USE: RefCell<Option<(Viewpoint, Weak<Freshness>)>> = const { RefCell::new(None) };
}

/// The statement's start, and its snapshot with the command that took it.
type Viewpoint = (Timestamp, Snapshot, u32);

impl Freshness {
    /// A query that reads several views, as `metrics()` does, gets one value for them all.
    pub fn shared() -> Result<Rc<Self>> {
        let viewpoint = (Timestamp::statement_start(), snapshot::active(), snapshot::active_command());
        if let Some((loaded_from, in_use)) = IN_USE.with_borrow(Clone::clone)
            && loaded_from == viewpoint
            && let Some(freshness) = in_use.upgrade()
        {
            return Ok(freshness);
        }
        let freshness = Rc::new(Self::load()?);
        IN_USE.set(Some((viewpoint, Rc::downgrade(&freshness))));
        Ok(freshness)
    }

    fn load() -> Result<Self> {
        Self::of(Graph::load()?)
    }

    pub fn of(graph: Graph) -> Result<Self> {
        let now = Timestamp::statement_start();
        let present = stalls::all()?;
        let has_scheduler = !present.is_empty() && scheduler::is_enabled() && definitions::any_has_lag()?;
        let mut stalls = BTreeMap::new();
        for mut stall in present {
            // A stall that the scheduler has yet to note has only just begun.
            stall.since = stall.since.or(has_scheduler.then_some(now));
            for table in stall.table.lineage().into_iter().chain(stall.table.tree()) {
                stalls.insert(table, stall.clone());
            }
        }
        Ok(Self { graph, now, stalls, known: RefCell::default() })
    }

    /// Takes over what `earlier` has worked out, so that the rows of one query agree with each other.
    pub fn agree_with(&self, earlier: &Self) {
        let mut known = self.known.borrow_mut();
        for (&table, &data_timestamp) in earlier.known.borrow().iter() {
            known.entry(table).or_insert(data_timestamp);
        }
    }

    /// `None` if the table, or one upstream, has never been filled.
    pub fn data_timestamp(&self, relation: Relation) -> Result<Option<Timestamp>> {
        // A change that a refresh passes on meanwhile is found in one of the two logs, because upstream is read first.
        for table in self.graph.upstream_first(&[relation], |table| self.known.borrow().contains_key(&table)) {
            let last_refresh = table.definition.progress.data_timestamp;
            let own = snapshot::with(SnapshotKind::Latest, || complete_up_to(table, self.now))?;
            let mut oldest = own.min(Some(self.now));
            for &source in &table.sources {
                oldest = oldest.min(self.of_source(source, last_refresh));
            }
            self.known.borrow_mut().insert(table.definition.table, oldest);
        }
        Ok(self.of_source(relation, None))
    }

    /// For a plain table, or a table that has been worked out. `guess` stands in for the unknown start of a stall.
    fn of_source(&self, source: Relation, guess: Option<Timestamp>) -> Option<Timestamp> {
        match (self.known.borrow().get(&source), self.stalls.get(&source)) {
            (Some(&known), _) => known,
            (None, Some(stall)) => stall.since.or(guess).min(Some(self.now)),
            (None, None) => Some(self.now),
        }
    }
}

/// A table is complete up to the first commit that it has not seen, and at least up to its last refresh.
fn complete_up_to(table: &Table, now: Timestamp) -> Result<Option<Timestamp>> {
    let progress = &table.definition.progress;
    let last_refresh = progress.data_timestamp;
    if !is_current_if_logs_are_empty(&table.definition) || is_redefined(table)? {
        return Ok(last_refresh);
    }
    let mut unseen_commits = Vec::new();
    for subscription in &table.subscriptions {
        let (Some(frontier), None) = (&subscription.frontier, &subscription.outdated) else { return Ok(last_refresh) };
        let log = Log::from(subscription.log);
        let Some(oldest) = log.read_unless_locked(|| log.oldest_pending(frontier, &subscription.columns))? else {
            return Ok(last_refresh);
        };
        unseen_commits.extend(oldest);
    }
    // A refresh that fails with nothing pending had some other work to do.
    if unseen_commits.is_empty() && progress.failure_state.last_error.is_some() {
        return Ok(last_refresh);
    }
    let first_unseen = unseen_commits.into_iter().fold(now, Timestamp::min);
    Ok(last_refresh.max(Some(first_unseen)))
}
