//! The extension's settings.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::time::Duration;

static ENABLED: GucSetting<bool> = GucSetting::<bool>::new(true);
static MAX_WORKERS: GucSetting<i32> = GucSetting::<i32>::new(4);
static HISTORY_RETENTION: GucSetting<i32> = GucSetting::<i32>::new(7 * 86_400);
static WAIT_FOR_SHARD_WRITERS: GucSetting<bool> = GucSetting::<bool>::new(false);

pub fn init() {
    let flags = GucFlags::default();
    GucRegistry::define_bool_guc(
        c"freshet.enabled",
        c"Whether the scheduler runs anything.",
        c"Changes are captured either way.",
        &ENABLED,
        GucContext::Suset,
        flags,
    );
    GucRegistry::define_int_guc(
        c"freshet.max_workers",
        c"The most workers that run at once in each database.",
        c"Each takes one of max_worker_processes, as the scheduler does.",
        &MAX_WORKERS,
        1,
        1024,
        GucContext::Suset,
        flags,
    );
    GucRegistry::define_int_guc(
        c"freshet.history_retention",
        c"How long the record of a refresh or of a task's run is kept.",
        c"The scheduler removes older ones, as does the next refresh or run.",
        &HISTORY_RETENTION,
        0,
        i32::MAX,
        GucContext::Suset,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_bool_guc(
        c"freshet.wait_for_shard_writers",
        c"Whether a refresh sees whole each transaction that writes to several shards through this server.",
        c"It then waits for the open writers of its foreign tables, and holds up new ones for a moment.",
        &WAIT_FOR_SHARD_WRITERS,
        GucContext::Suset,
        flags,
    );
}

pub fn enabled() -> bool {
    ENABLED.get()
}

pub fn max_workers() -> usize {
    MAX_WORKERS.get() as usize
}

pub fn history_retention() -> Duration {
    Duration::from_secs(HISTORY_RETENTION.get() as u64)
}

pub fn waits_for_shard_writers() -> bool {
    WAIT_FOR_SHARD_WRITERS.get()
}
