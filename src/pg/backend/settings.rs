//! Reading PostgreSQL's settings, and changing them for a while.

use crate::pg::ffi::{list, text};
use crate::sql::Sql;
use pgrx::pg_sys;

/// The settings that can change what an expression means, and that a user may choose.
const PINNED: [&str; 13] = [
    "TimeZone",
    "timezone_abbreviations",
    "DateStyle",
    "IntervalStyle",
    "extra_float_digits",
    "bytea_output",
    "lc_monetary",
    "lc_numeric",
    "lc_time",
    "default_text_search_config",
    "xmlbinary",
    "xmloption",
    "array_nulls",
];

/// The settings that can change what an expression means, and that always get these values.
const FIXED: [&str; 4] =
    ["standard_conforming_strings=on", "row_security=on", "transform_null_equals=off", "quote_all_identifiers=off"];

/// `None` for a setting that does not exist.
pub fn setting(name: &str) -> Option<String> {
    // SAFETY: the result is null or a C string.
    unsafe { text::owned(pg_sys::GetConfigOption(text::palloc(name), true, false)) }
}

/// Runs `work` with these settings, each of which is `name=value`. All that `work` sets is undone as well.
pub fn with_settings<T>(settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
    // SAFETY: the level is ended below, or else by the abort.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for assignment in settings {
        if let Some((name, value)) = assignment.as_ref().split_once('=')
            && setting(name).as_deref() != Some(value)
        {
            set_for_level(name, value);
        }
    }
    let result = work();
    // SAFETY: the level is the one begun above.
    unsafe { pg_sys::AtEOXact_GUC(false, level) };
    result
}

fn set_for_level(name: &str, value: &str) {
    use pg_sys::{GucAction::GUC_ACTION_SAVE, GucContext::PGC_USERSET, GucSource::PGC_S_SESSION};
    let name = text::palloc(name);
    let value = text::palloc(value);
    // SAFETY: both are C strings, and an unknown name or a bad value is an error.
    unsafe { pg_sys::set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false) };
}

/// The settings that can change what an expression means, as they are now, each as `name=value`.
pub fn pinned_settings() -> Vec<String> {
    let mut settings = Vec::new();
    for name in PINNED {
        if let Some(value) = setting(name) {
            settings.push(format!("{name}={value}"));
        }
    }
    settings.push(format!("search_path={}", resolved_search_path()));
    settings.extend(FIXED.map(String::from));
    settings
}

/// The schemas that the search path stands for now, with the temporary schema last.
fn resolved_search_path() -> Sql {
    let mut names = Vec::new();
    // SAFETY: the path is a list of the OIDs of schemas, and a name is null or a C string.
    unsafe {
        for schema in list::oids(pg_sys::fetch_search_path(false)) {
            if !pg_sys::isAnyTempNamespace(schema) {
                names.extend(text::owned(pg_sys::get_namespace_name(schema)));
            }
        }
    }
    names.push("pg_temp".into());
    Sql::list(names.iter().map(|name| Sql::name(name)))
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::{setting, with_settings};
    use pgrx::prelude::*;

    #[pg_test]
    fn what_the_work_sets_is_undone_too() {
        let before = [setting("TimeZone"), setting("DateStyle")];
        with_settings(&["TimeZone=Asia/Tokyo"], || {
            assert_eq!(setting("TimeZone").unwrap(), "Asia/Tokyo");
            Spi::run("SET DateStyle = German").unwrap();
        });
        assert_eq!([setting("TimeZone"), setting("DateStyle")], before);
    }
}
