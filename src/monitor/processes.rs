//! What other processes do that can make a table late: the refreshes that run, and the locks that refreshes give way to.

use super::graph::Table;
use crate::capture::Log;
use crate::catalog::{self, named_locks};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use std::collections::BTreeMap;

/// The id of a process. A prepared transaction has 0.
pub type Pid = i32;

/// A worker gives way by itself, so only the wait of another process counts.
const AT_WORK: &str = "
    SELECT object, pid, CASE WHEN backend_type <> 'freshet worker' THEN (pg_blocking_pids(pid))[1] END AS waits_for
    FROM freshet.locks JOIN pg_stat_activity USING (pid) WHERE kind = 'activity'";

/// A request that waits in a lock's queue stops a refresh too. Row locks are not in `pg_locks`, so a transaction that has
/// locked some rows counts once it is a second old. The likeliest culprits come last.
const HELD: &str = "
    SELECT relation, coalesce(pid, 0) AS pid, mode = 'AccessExclusiveLock' AS stops_reads
    FROM (SELECT object, pid, mode, granted FROM freshet.locks WHERE kind = 'refresh' AND granted
          UNION ALL
          SELECT relation::regclass, pid, mode, granted FROM pg_locks
          WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND locktype = 'relation'
            AND mode IN ('RowShareLock', 'ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')
         ) held (relation, pid, mode, granted)
    LEFT JOIN pg_stat_activity USING (pid)
    WHERE coalesce(backend_type, '') NOT IN ('freshet worker', 'freshet scheduler')
      AND (mode <> 'RowShareLock' OR pid IS NULL
           OR backend_xid IS NOT NULL AND xact_start < clock_timestamp() - interval '1 second')
    ORDER BY mode <> 'RowShareLock', granted, xact_start DESC";

/// What the scheduler tells with `Lock::GaveWay`.
const GAVE_WAY: &str = "
    SELECT classid::regclass AS name, objid::integer AS pid FROM pg_locks
    WHERE locktype = 'advisory' AND objsubid = x'4653'::integer
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

const RESTORING: &str = "SELECT pid FROM freshet.locks WHERE kind = 'restore' AND granted AND mode = 'ShareLock'";

#[derive(Clone, Copy)]
pub struct Work {
    pub pid: Pid,
    pub waits_for: Option<Pid>,
}

#[derive(Default)]
pub struct Processes {
    /// By the table, or by the task's anchor.
    pub at_work: BTreeMap<Relation, Work>,
    pub restoring: Option<Pid>,
    /// By the table whose scheduled refresh has given way to that process.
    pub blockers: BTreeMap<Relation, Pid>,
    pub are_workers_busy: bool,
    stopping_writes: BTreeMap<Relation, Pid>,
    stopping_reads: BTreeMap<Relation, Pid>,
}

impl Processes {
    pub fn load() -> Result<Self> {
        let mut processes = Self::default();
        processes.at_work.extend(catalog::query(AT_WORK, &[], |row| {
            Ok((row.get("object")?, Work { pid: row.get("pid")?, waits_for: row.get("waits_for")? }))
        })?);
        processes
            .blockers
            .extend(catalog::query(GAVE_WAY, &[], |row| Ok((row.get::<Relation>("name")?, row.get::<Pid>("pid")?)))?);
        processes.are_workers_busy = named_locks::WORKERS_BUSY.is_contended(LockMode::Share);
        processes.restoring = catalog::query(RESTORING, &[], |row| row.get("pid"))?.pop();
        let held: Vec<(Relation, Pid, bool)> =
            catalog::query(HELD, &[], |row| Ok((row.get("relation")?, row.get("pid")?, row.get("stops_reads")?)))?;
        for (relation, pid, stops_reads) in held {
            // A lock on a partition stops the work on its parents too.
            for table in relation.lineage() {
                processes.stopping_writes.insert(table, pid);
                if stops_reads {
                    processes.stopping_reads.insert(table, pid);
                }
            }
        }
        Ok(processes)
    }

    /// A lock to which a refresh of the table gives way: its holder, and the table or the source that it is on.
    pub fn lock_in_the_way(&self, table: &Table) -> Option<(Pid, Relation)> {
        let name = table.definition.table;
        if let Some(&pid) = self.stopping_writes.get(&name) {
            return Some((pid, name));
        }
        if self.stopping_reads.is_empty() {
            return None;
        }
        let on_source = table.sources.iter().find_map(|&source| Some((*self.stopping_reads.get(&source)?, source)));
        let mut logs = table.subscriptions.iter().map(|subscription| Log::from(subscription.log));
        on_source.or_else(|| logs.find_map(|log| Some((*self.stopping_reads.get(&log.table().ok()?)?, log.source))))
    }
}
