//! Why each table misses its lag. `sql/monitoring/late_tables.sql` puts the findings into words.
//!
//! One pass goes down the graph, and each table hands two things on to its readers:
//!
//! - A *stoppage* is a failure, a lock or a running refresh. The readers' refreshes wait for it, however fresh it is.
//! - A *holdback* is a table or a subscription that the scheduler does not pull along. It explains only a lag that its
//!   own data is old enough for.

use super::freshness::Freshness;
use super::graph::Table;
use super::processes::{Pid, Processes};
use crate::catalog::refreshes::Starter;
use crate::catalog::visibility::is_visible;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::scheduler;
use std::collections::BTreeMap;
use std::time::Duration;

/// What is behind a missed lag. Of two stoppages, the one that is declared first is the likelier cause.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Root {
    Failed(Relation),
    Locked(Pid, Relation),
    Running(Pid, Relation),
    /// The table's refresh needs a lock of this process, which is neither on the table nor on a source.
    GaveWay(Pid, Relation),
    Manual(Relation),
    Suspended(Relation),
    Subscription {
        name: String,
        cause: String,
    },
    Restoring(Pid),
    NoScheduler,
    WorkersBusy,
    Slow(Relation),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Holdback {
    data_timestamp: Timestamp,
    root: Root,
}

/// What a table hands on to its readers.
#[derive(Default)]
struct Finding {
    stoppage: Option<Root>,
    holdback: Option<Holdback>,
    /// The first table upstream that is late for no other reason than its own speed.
    slow: Option<Relation>,
}

/// A value of the type `freshet.lateness`.
pub struct LateTable {
    pub name: Relation,
    pub data_timestamp: Timestamp,
    pub root_cause: String,
    /// `None` also if the current role may not know the table's name.
    pub table: Option<Relation>,
    pub pid: Option<Pid>,
    pub subscription: Option<String>,
}

/// The active tables that miss their lag, have not failed themselves, and are visible to the current role.
pub fn late_tables() -> Result<Vec<LateTable>> {
    let freshness = Freshness::shared()?;
    let mut late = BTreeMap::new();
    for (&name, table) in &freshness.graph.tables {
        if let Some(target) = table.definition.target_lag.duration()
            && !table.definition.suspended
            && !has_failed(table)
            && let Some(data_timestamp) = freshness.data_timestamp(name)?
            && freshness.now.since(data_timestamp) > target
        {
            late.insert(name, (data_timestamp, target));
        }
    }
    if late.is_empty() {
        return Ok(Vec::new());
    }

    let mut search = Search::new(&freshness)?;
    let mut explained = Vec::new();
    let names: Vec<Relation> = late.keys().copied().collect();
    for table in freshness.graph.upstream_first(&names, |_| false) {
        let name = table.definition.table;
        let mut finding = search.find(table);
        if let Some(&(data_timestamp, target)) = late.get(&name) {
            let root = search.root(name, &finding, target);
            if let Root::Slow(slow) = root {
                finding.slow = Some(slow);
            }
            if is_visible(name) {
                explained.push(describe(table, data_timestamp, root));
            }
        }
        search.hand_on(table, finding)?;
    }
    Ok(explained)
}

fn has_failed(table: &Table) -> bool {
    table.definition.progress.failure_state.last_error.is_some()
}

struct Search<'a> {
    freshness: &'a Freshness,
    processes: Processes,
    lacks_scheduler: bool,
    findings: BTreeMap<Relation, Finding>,
}

impl<'a> Search<'a> {
    fn new(freshness: &'a Freshness) -> Result<Self> {
        let mut findings = BTreeMap::new();
        for (&table, stall) in &freshness.stalls {
            let root = Root::Subscription { name: stall.subscription.clone(), cause: stall.cause.clone() };
            let holdback = stall.since.map(|data_timestamp| Holdback { data_timestamp, root });
            findings.insert(table, Finding { holdback, ..Finding::default() });
        }
        let lacks_scheduler = matches!(scheduler::ensure_running()?, "disabled" | "no slot" | "starved");
        Ok(Self { freshness, processes: Processes::load()?, lacks_scheduler, findings })
    }

    /// The table's sources have handed on their findings.
    fn find(&self, table: &Table) -> Finding {
        let upstream = || table.sources.iter().filter_map(|source| self.findings.get(source));
        let stoppages = upstream().filter_map(|finding| finding.stoppage.clone());
        Finding {
            stoppage: stoppages.chain(self.own_stoppage(table)).min(),
            holdback: upstream().filter_map(|finding| finding.holdback.clone()).min(),
            slow: upstream().find_map(|finding| finding.slow),
        }
    }

    fn own_stoppage(&self, table: &Table) -> Option<Root> {
        let name = table.definition.table;
        if has_failed(table) {
            return Some(Root::Failed(name));
        }
        let lock = self.processes.lock_in_the_way(table);
        match self.processes.at_work.get(&name) {
            Some(work) => Some(match (work.waits_for, lock) {
                (Some(holder), Some((pid, source))) if pid == holder => Root::Locked(holder, source),
                (Some(holder), _) => Root::Locked(holder, name),
                (None, _) => Root::Running(work.pid, name),
            }),
            None => match (self.processes.blockers.get(&name), lock) {
                (Some(&blocker), _) if lock.is_none_or(|(holder, _)| holder != blocker) => {
                    Some(Root::GaveWay(blocker, name))
                }
                _ => lock.map(|(holder, locked)| Root::Locked(holder, locked)),
            },
        }
    }

    /// No refresh waits for a table that the scheduler leaves alone. So such a table hands on only a holdback.
    fn hand_on(&mut self, table: &Table, mut finding: Finding) -> Result<()> {
        let name = table.definition.table;
        if !table.definition.is_pulled(Starter::Scheduler) {
            let data_timestamp = self.freshness.data_timestamp(name)?.unwrap_or(self.freshness.now);
            let root = match (finding.stoppage, finding.holdback) {
                (Some(failed @ Root::Failed(_)), _) => failed,
                (_, Some(upstream)) if upstream.data_timestamp <= data_timestamp => upstream.root,
                _ if table.definition.suspended => Root::Suspended(name),
                _ => Root::Manual(name),
            };
            finding = Finding { holdback: Some(Holdback { data_timestamp, root }), ..Finding::default() };
        }
        self.findings.insert(name, finding);
        Ok(())
    }

    fn root(&self, name: Relation, finding: &Finding, target: Duration) -> Root {
        let is_too_old = |holdback: &&Holdback| self.freshness.now.since(holdback.data_timestamp) > target;
        match (&finding.stoppage, finding.holdback.as_ref().filter(is_too_old), self.processes.restoring) {
            (Some(failed @ Root::Failed(_)), ..) => failed.clone(),
            (_, Some(holdback), _) => holdback.root.clone(),
            (_, _, Some(pid)) => Root::Restoring(pid),
            (Some(stoppage), ..) => stoppage.clone(),
            _ if self.lacks_scheduler => Root::NoScheduler,
            _ if self.processes.are_workers_busy => Root::WorkersBusy,
            _ => Root::Slow(finding.slow.unwrap_or(name)),
        }
    }
}

fn describe(late: &Table, data_timestamp: Timestamp, root: Root) -> LateTable {
    let (root_cause, table, pid, subscription) = match &root {
        Root::Failed(table) => ("failed", Some(*table), None, None),
        Root::Locked(pid, table) => ("lock_held", Some(*table), Some(*pid), None),
        Root::GaveWay(pid, table) => ("gave_way", Some(*table), Some(*pid), None),
        Root::Running(pid, table) => ("running", Some(*table), Some(*pid), None),
        Root::Manual(table) => ("manual", Some(*table), None, None),
        Root::Suspended(table) => ("suspended", Some(*table), None, None),
        Root::Subscription { name, cause } => (cause.as_str(), None, None, Some(name.clone())),
        Root::Restoring(pid) => ("restoring", None, Some(*pid), None),
        Root::NoScheduler => ("no_scheduler", None, None, None),
        Root::WorkersBusy => ("workers_busy", None, None, None),
        Root::Slow(table) => ("slow", Some(*table), None, None),
    };
    // The view `lineage` names the table's own sources anyway.
    let table = table.filter(|&table| is_visible(table) || late.sources.contains(&table));
    LateTable { name: late.definition.table, data_timestamp, root_cause: root_cause.into(), table, pid, subscription }
}
