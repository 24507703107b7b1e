//! Shows the stage of a long call in `pg_stat_activity.query`, as a comment before the caller's statement.

use crate::pg::ffi::text;
use pgrx::pg_sys;
use std::cell::RefCell;
use std::ffi::{CStr, CString};

const OPEN: &str = "/* freshet: ";
const CLOSE: &str = " */ ";

/// The count of written rows is shown anew after so many more.
const ROWS_FOR_EACH_REPORT: u64 = 1000;

#[derive(Default)]
struct Progress {
    /// Empty outside any stage.
    stage: String,
    rows_written: u64,
    /// What the count will be at the end of the present write, if that is known.
    rows_to_write: u64,
}

thread_local! {
    static PROGRESS: RefCell<Progress> = RefCell::default();
}

/// A stage is shown until this value is dropped. After an error the stage stays, and tells where the statement failed.
#[must_use]
pub struct ActivityStage {
    shown_before: CString,
    progress_before: Progress,
}

/// Shows, for example, `/* freshet: copying the initial rows of public.orders */ SELECT freshet.create_stream(...)`.
pub fn show(stage: std::fmt::Arguments) -> ActivityStage {
    let stage = stage.to_string();
    let shown_before = shown();
    report_stage(&stage);
    ActivityStage { shown_before, progress_before: PROGRESS.replace(Progress { stage, ..Progress::default() }) }
}

/// Announces a write of so many rows.
pub fn expect_rows(count: u64) {
    PROGRESS.with_borrow_mut(|progress| progress.rows_to_write = progress.rows_written + count);
}

/// Counts a written row. The stage then reads, for example, `filling public.daily (3000 of 50000 rows written)`.
pub fn count_row() {
    PROGRESS.with_borrow_mut(|Progress { stage, rows_written, rows_to_write }| {
        *rows_written += 1;
        if stage.is_empty() || !rows_written.is_multiple_of(ROWS_FOR_EACH_REPORT) {
            return;
        }
        if rows_to_write >= rows_written {
            report_stage(&format!("{stage} ({rows_written} of {rows_to_write} rows written)"));
        } else {
            report_stage(&format!("{stage} ({rows_written} rows written)"));
        }
    });
}

fn shown() -> CString {
    // SAFETY: a connected backend has an entry, whose text is a C string that only this process writes.
    unsafe { CStr::from_ptr((*pg_sys::MyBEEntry).st_activity_raw) }.to_owned()
}

fn report_stage(stage: &str) {
    let mut activity = text::encode(&format!("{OPEN}{stage}{CLOSE}"));
    // The statement stays bytes, because PostgreSQL may have cut it off within a character.
    activity.extend(without_stage(shown().to_bytes()));
    report(&CString::new(activity).unwrap_or_default());
}

fn without_stage(shown: &[u8]) -> &[u8] {
    if shown.starts_with(OPEN.as_bytes())
        && let Some(end) = shown.windows(CLOSE.len()).position(|window| window == CLOSE.as_bytes())
    {
        return &shown[end + CLOSE.len()..];
    }
    shown
}

fn report(activity: &CStr) {
    // SAFETY: the text is a C string, and is copied. Reporting an activity clears the query's id, which is put back.
    unsafe {
        let id = pg_sys::pgstat_get_my_query_id();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, activity.as_ptr());
        pg_sys::pgstat_report_query_id(id, true);
    }
}

impl Drop for ActivityStage {
    fn drop(&mut self) {
        PROGRESS.set(std::mem::take(&mut self.progress_before));
        if !std::thread::panicking() {
            report(&self.shown_before);
        }
    }
}
