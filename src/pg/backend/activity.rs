//! Shows the stage of a long call in `pg_stat_activity.query`, as a comment before the caller's statement.

use crate::pg::ffi::text;
use pgrx::pg_sys;
use std::ffi::{CStr, CString};

const OPEN: &str = "/* freshet: ";
const CLOSE: &str = " */ ";

/// A stage is shown until this value is dropped. After an error the stage stays, and tells where the statement failed.
#[must_use]
pub struct ActivityStage {
    shown_before: CString,
}

/// Shows, for example, `/* freshet: copying the initial rows of public.orders */ SELECT freshet.create_stream(...)`.
pub fn show(stage: std::fmt::Arguments) -> ActivityStage {
    // SAFETY: a connected backend has an entry, whose text is a C string that only this process writes.
    let shown_before = unsafe { CStr::from_ptr((*pg_sys::MyBEEntry).st_activity_raw) }.to_owned();
    let mut shown = text::encode(&format!("{OPEN}{stage}{CLOSE}"));
    // The statement stays bytes, because PostgreSQL may have cut it off within a character.
    shown.extend(without_stage(shown_before.to_bytes()));
    report(&CString::new(shown).unwrap_or_default());
    ActivityStage { shown_before }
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
        if !std::thread::panicking() {
            report(&self.shown_before);
        }
    }
}
