//! Small files through which sessions tell each other what no transaction can: a read-only or an aborted one
//! writes no row, and without preloading there is no shared memory.
//!
//! The files are in the database's folder, so they go with it. Backups and checksums skip them by their prefix.

use crate::pg::ffi::text;
use pgrx::pg_sys;
use std::fs;
use std::path::PathBuf;

fn path(name: &str) -> PathBuf {
    // SAFETY: a backend that is connected to a database has its folder as a C string.
    let folder = unsafe { text::owned(pg_sys::DatabasePath) }.unwrap_or_default();
    PathBuf::from(folder).join(format!("pgsql_tmp.freshet.{name}"))
}

pub fn read(name: &str) -> Option<String> {
    fs::read_to_string(path(name)).ok()
}

/// No reader sees a part of the text. A full disk loses the note and fails no query.
pub fn write(name: &str, text: &str) {
    let draft = path(&format!("{name}.{}", std::process::id()));
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, path(name)));
    if written.is_err() {
        _ = fs::remove_file(draft);
    }
}

pub fn remove(name: &str) {
    _ = fs::remove_file(path(name));
}
