//! Shows the stage of a long call in `pg_stat_activity.query`, as a comment before the caller's statement.

use crate::pg::ffi::text;
use pgrx::pg_sys;
use std::ffi::{CStr, CString};

const OPEN: &str = "/* freshet: ";
const CLOSE: &str = " */ ";

/// Shown until it is dropped. After an error it stays, and tells where the statement failed.
#[must_use]
pub struct ActivityStage {
    before: CString,
}

pub fn show(what: std::fmt::Arguments) -> ActivityStage {
    // SAFETY: a connected backend has an entry, whose text is a C string that only this process writes.
    let before = unsafe { CStr::from_ptr((*pg_sys::MyBEEntry).st_activity_raw) }.to_owned();
    // The statement stays bytes, because PostgreSQL may have cut it off within a character.
    let comment = text::encode(&format!("{OPEN}{what}{CLOSE}"));
    report(&CString::new([&comment, without_stage(before.to_bytes())].concat()).unwrap_or_default());
    ActivityStage { before }
}

fn without_stage(shown: &[u8]) -> &[u8] {
    let end = shown.windows(CLOSE.len()).position(|it| it == CLOSE.as_bytes());
    end.filter(|_| shown.starts_with(OPEN.as_bytes())).map_or(shown, |end| &shown[end + CLOSE.len()..])
}

fn report(activity: &CStr) {
    // SAFETY: the text is a C string, and is copied. Reporting it clears the query's id.
    unsafe {
        let id = pg_sys::pgstat_get_my_query_id();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, activity.as_ptr());
        pg_sys::pgstat_report_query_id(id, true);
    }
}

impl Drop for ActivityStage {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            report(&self.before);
        }
    }
}
