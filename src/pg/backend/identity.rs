//! Running as another role, and with other settings.

use crate::error::Error;
use crate::pg::ffi::error::or_raise;
use crate::pg::ffi::{list, text};
use crate::pg::relation::Relation;
use crate::sql::Sql;
use pgrx::pg_sys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role(pub pg_sys::Oid);

impl Role {
    pub fn current() -> Self {
        // SAFETY: a connected backend has a user.
        Self(unsafe { pg_sys::GetUserId() })
    }

    /// Whether the current user has this role's privileges.
    pub fn is_held(self) -> bool {
        // SAFETY: any OID may be asked about.
        unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), self.0) }
    }

    pub fn monitor() -> Self {
        Self(pg_sys::ROLE_PG_MONITOR.into())
    }

    pub fn id(self) -> u32 {
        self.0.to_u32()
    }

    pub fn name(self) -> Sql {
        // SAFETY: a role that does not exist is an error.
        Sql::name(&unsafe { text::owned(pg_sys::GetUserNameFromId(self.0, false)) }.unwrap_or_default())
    }

    /// Runs `work` as this role in a security-restricted operation, as `REFRESH MATERIALIZED VIEW` does:
    /// it can neither change role nor leave anything in the session for the caller to run.
    pub fn run<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        if self == Self::current() { self.restricted(settings, work) } else { self.run_as_guest(settings, work) }
    }

    /// A restricted operation may still create temporary types and functions, which would shadow the caller's
    /// names. So this raises an error if `work` has used the temporary schema.
    pub fn run_as_guest<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        const USED: i32 = pg_sys::XACT_FLAGS_ACCESSEDTEMPNAMESPACE as i32;

        /// Aborting a subtransaction does not restore the flag, so this does it while unwinding too.
        struct Earlier(i32);
        impl Drop for Earlier {
            fn drop(&mut self) {
                // SAFETY: a backend has one thread.
                unsafe { pg_sys::MyXactFlags |= self.0 }
            }
        }
        // SAFETY: a backend has one thread, and the flag is set again if it was set before.
        unsafe {
            let _earlier = Earlier(pg_sys::MyXactFlags & USED);
            pg_sys::MyXactFlags &= !USED;
            let value = self.restricted(settings, work);
            or_raise(if pg_sys::MyXactFlags & USED == 0 { Ok(value) } else { Err(Error::Guest) })
        }
    }

    fn restricted<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        let (mut caller, mut context) = (pg_sys::InvalidOid, 0);
        // SAFETY: the caller's identity is restored below.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
            let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
            pg_sys::SetUserIdAndSecContext(self.0, context | restricted as i32);
            let result = with_settings(settings, work);
            pg_sys::SetUserIdAndSecContext(caller, context);
            result
        }
    }
}

/// Whether [`Role::run`], or a command of PostgreSQL's that works like it, is under way.
pub fn is_restricted() -> bool {
    // SAFETY: reads the backend's state only.
    unsafe { pg_sys::InSecurityRestrictedOperation() }
}

/// Runs `work` with `FORCE ROW LEVEL SECURITY` lifted from the current user's own tables, as for a foreign key's check.
pub fn unforced<T>(work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: the context is restored below.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(user, context | pg_sys::SECURITY_NOFORCE_RLS as i32);
        let result = work();
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// As [`unforced`], but only if the table has row security.
pub fn unforced_on<T>(table: Relation, work: impl FnOnce() -> T) -> T {
    if table.has_row_security() { unforced(work) } else { work() }
}

pub fn setting(name: &str) -> Option<String> {
    // SAFETY: the result is null or a C string.
    unsafe { text::owned(pg_sys::GetConfigOption(text::palloc(name), true, false)) }
}

/// Each setting is `name=value`. All that `work` sets is undone as well.
pub fn with_settings<T>(settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
    use pg_sys::{GucAction::GUC_ACTION_SAVE, GucContext::PGC_USERSET, GucSource::PGC_S_SESSION};
    // SAFETY: the level that is ended is the one begun here.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        for (name, value) in settings.iter().filter_map(|it| it.as_ref().split_once('=')) {
            if setting(name).as_deref() != Some(value) {
                let (name, value) = (text::palloc(name), text::palloc(value));
                pg_sys::set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
            }
        }
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        result
    }
}

/// The settings that can change what an expression means, as they are now. The path is resolved, and
/// has the temporary schema last.
pub fn pinned_settings() -> Vec<String> {
    const PINNED: &str = "TimeZone timezone_abbreviations DateStyle IntervalStyle extra_float_digits bytea_output \
        lc_monetary lc_numeric lc_time default_text_search_config xmlbinary xmloption array_nulls";
    // SAFETY: the path is a list of the OIDs of schemas.
    let schemas = unsafe {
        let permanent =
            list::oids(pg_sys::fetch_search_path(false)).into_iter().filter(|&it| !pg_sys::isAnyTempNamespace(it));
        permanent.filter_map(|schema| text::owned(pg_sys::get_namespace_name(schema))).collect::<Vec<_>>()
    };
    let path = Sql::list(schemas.iter().map(String::as_str).chain(["pg_temp"]).map(Sql::name));
    let values = PINNED.split(' ').filter_map(|name| Some(format!("{name}={}", setting(name)?)));
    let fixed =
        ["standard_conforming_strings=on", "row_security=on", "transform_null_equals=off", "quote_all_identifiers=off"];
    values.chain([format!("search_path={path}")]).chain(fixed.map(String::from)).collect()
}
