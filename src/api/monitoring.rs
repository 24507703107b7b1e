//! The functions behind the monitoring views. Any role may call them, so each checks what that role may see.
//!
//! A view calls most of them once for each row. Those read the catalog at their first call, and keep it for the query.

use super::arguments::call;
use super::raw::call::{Call, Record};
use crate::monitor::{self, Activity, DiskUse, Followers, LagSummaries, LogStatuses};
use crate::pg::relation::Relation;
use pgrx::pg_sys::Oid;
use pgrx::prelude::*;

pgrx::extension_sql_file!("../../sql/monitoring/tables.sql", name = "monitoring_tables", requires = ["tasks"]);
pgrx::extension_sql_file!("../../sql/monitoring/lineage.sql", name = "lineage", requires = ["shards", "streams"]);
pgrx::extension_sql_file!("../../sql/monitoring/storage.sql", name = "storage", requires = ["internals"]);
pgrx::extension_sql_file!("../../sql/monitoring/backlogs.sql", name = "backlogs", requires = ["storage", "streams"]);
pgrx::extension_sql_file!("../../sql/monitoring/processes.sql", name = "processes", requires = ["pipes"]);
pgrx::extension_sql_file!("../../sql/monitoring/subscriptions.sql", name = "subscriptions");
pgrx::extension_sql_file!("../../sql/monitoring/late_tables.sql", name = "late_tables", requires = ["internals"]);
pgrx::extension_sql_file!(
    "../../sql/monitoring/object_problems.sql",
    name = "object_problems",
    requires = ["monitoring_tables", "backlogs", "processes", "shards"]
);
pgrx::extension_sql_file!(
    "../../sql/monitoring/restore_problems.sql",
    name = "restore_problems",
    requires = ["processes", "waking"]
);
pgrx::extension_sql_file!(
    "../../sql/monitoring/server_problems.sql",
    name = "server_problems",
    requires = ["internals"]
);
pgrx::extension_sql_file!(
    "../../sql/monitoring/health.sql",
    name = "health",
    requires = ["compatibility", "late_tables", "object_problems", "restore_problems", "server_problems", "shards"]
);
pgrx::extension_sql_file!("../../sql/monitoring/metrics.sql", name = "metrics", requires = ["expectations", "health"]);

#[pg_extern(sql = false)]
fn summarize_lag(table: Oid, fcinfo: Call<'_>) -> Record {
    call(|| {
        let summary = fcinfo.kept(|| Ok(LagSummaries::default()))?.of(Relation::new(table.to_u32()))?;
        fcinfo.record(&[&summary.data_timestamp, &summary.time_within_lag, &summary.max_lag])
    })
}

#[pg_extern(sql = false)]
fn find_late_tables(fcinfo: Call<'_>) {
    call(|| {
        let result = fcinfo.result_set()?;
        for late in monitor::late_tables()? {
            result.push_fields(&[
                &late.name,
                &late.data_timestamp,
                &late.root_cause,
                &late.table,
                &late.pid,
                &late.subscription,
            ])?;
        }
        Ok(())
    })
}

#[pg_extern(sql = false)]
fn followers(source: Oid, fcinfo: Call<'_>) {
    call(|| {
        let result = fcinfo.result_set()?;
        for (name, is_direct) in fcinfo.kept(Followers::load)?.of(Relation::new(source.to_u32())) {
            result.push_fields(&[&name, &is_direct])?;
        }
        Ok(())
    })
}

#[pg_extern(sql = false)]
fn bytes_on_disk(table: Oid, fcinfo: Call<'_>) -> i64 {
    call(|| Ok(fcinfo.kept(DiskUse::load)?.bytes(Relation::new(table.to_u32()))))
}

#[pg_extern(sql = false)]
fn log_status(source: Oid, fcinfo: Call<'_>) -> Record {
    call(|| {
        let status = fcinfo.kept(LogStatuses::load)?.of(Relation::new(source.to_u32()))?;
        fcinfo.record(&[&status.changes, &status.slowest_reader])
    })
}

#[pg_extern(sql = false)]
fn stream_status(stream: Oid, fcinfo: Call<'_>) -> Record {
    call(|| {
        let found = monitor::stream_status(Relation::new(stream.to_u32()))?;
        let status = found.status;
        fcinfo.record(&[&status.stale_because, &status.pending_since, &status.pending_changes, &found.has_data])
    })
}

#[pg_extern(sql = false)]
fn activity_status(object: Oid, pid: i32, fcinfo: Call<'_>) -> Record {
    call(|| {
        let Activity { name, stage, rows_written, rows_to_write, started_at } =
            monitor::activity(Relation::new(object.to_u32()), pid)?.unwrap_or_default();
        fcinfo.record(&[&name, &stage, &rows_written, &rows_to_write, &started_at])
    })
}
