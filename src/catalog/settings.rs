//! The extension's settings.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};
use std::time::Duration;

static ENABLED: GucSetting<bool> = GucSetting::<bool>::new(true);
static MAX_WORKERS: GucSetting<i32> = GucSetting::<i32>::new(4);
static HISTORY_RETENTION: GucSetting<i32> = GucSetting::<i32>::new(7 * 86_400);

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
