//! Running as another role.

pub use super::settings::{pinned_settings, with_settings};

use super::notices::Withheld;
use crate::error::Error;
use crate::pg::ffi::error::or_raise;
use crate::pg::ffi::text;
use crate::pg::relation::Relation;
use crate::sql::Sql;
use pgrx::pg_sys::{self, Oid};

/// The OID of a role, which need not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Role(pub Oid);

impl Role {
    pub fn current() -> Self {
        // SAFETY: a connected backend has a user.
        Self(unsafe { pg_sys::GetUserId() })
    }

    /// `pg_monitor`.
    pub fn monitor() -> Self {
        Self(pg_sys::ROLE_PG_MONITOR.into())
    }

    /// Whether the current user has this role's privileges.
    pub fn is_held(self) -> bool {
        // SAFETY: any OID may be asked about.
        unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), self.0) }
    }

    pub fn id(self) -> u32 {
        self.0.to_u32()
    }

    pub fn name(self) -> Sql {
        // SAFETY: a role that does not exist is an error.
        let name = unsafe { text::owned(pg_sys::GetUserNameFromId(self.0, false)) };
        Sql::name(&name.unwrap_or_default())
    }

    /// Runs `work` as this role in a security-restricted operation, as `REFRESH MATERIALIZED VIEW` does. `work` can
    /// neither change role nor leave anything in the session for the caller to run.
    pub fn run<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        if self == Self::current() { self.run_restricted(settings, work) } else { self.run_as_guest(settings, work) }
    }

    /// Works like [`Self::run`], but raises an error if `work` has used the temporary schema. A restricted operation
    /// may still create temporary types and functions, which would shadow the caller's names.
    pub fn run_as_guest<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        let watch = TemporarySchemaWatch::start();
        let value = self.run_restricted(settings, work);
        or_raise(if watch.has_seen_use() { Err(Error::Guest) } else { Ok(value) })
    }

    fn run_restricted<T>(self, settings: &[impl AsRef<str>], work: impl FnOnce() -> T) -> T {
        let restrictions = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
        // A notice may quote a value that only this role may read.
        // SAFETY: a connected backend has a user, and any OID may be asked about.
        let is_held_by_client = unsafe { pg_sys::has_privs_of_role(pg_sys::GetOuterUserId(), self.0) };
        let _withheld = if is_held_by_client { None } else { Some(Withheld::start()) };
        self.with_security_flags(restrictions, || with_settings(settings, work))
    }

    /// Runs `work` as this role, with these flags added to the security context.
    pub fn with_security_flags<T>(self, flags: u32, work: impl FnOnce() -> T) -> T {
        let mut caller = pg_sys::InvalidOid;
        let mut context = 0;
        // SAFETY: the caller's identity is restored below, or else by the abort.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut caller, &mut context);
            pg_sys::SetUserIdAndSecContext(self.0, context | flags as i32);
            let result = work();
            pg_sys::SetUserIdAndSecContext(caller, context);
            result
        }
    }
}

/// Clears the flag by which a transaction remembers that it has used the temporary schema, to see whether it is set
/// again.
struct TemporarySchemaWatch {
    earlier_flag: i32,
}

impl TemporarySchemaWatch {
    const FLAG: i32 = pg_sys::XACT_FLAGS_ACCESSEDTEMPNAMESPACE as i32;

    fn start() -> Self {
        // SAFETY: a backend has one thread, and `drop` sets the flag again if it was set before.
        unsafe {
            let earlier_flag = pg_sys::MyXactFlags & Self::FLAG;
            pg_sys::MyXactFlags &= !Self::FLAG;
            Self { earlier_flag }
        }
    }

    fn has_seen_use(&self) -> bool {
        // SAFETY: a backend has one thread.
        unsafe { pg_sys::MyXactFlags & Self::FLAG != 0 }
    }
}

impl Drop for TemporarySchemaWatch {
    /// Aborting a subtransaction does not restore the flag, so it is restored while an error unwinds too.
    fn drop(&mut self) {
        // SAFETY: a backend has one thread.
        unsafe { pg_sys::MyXactFlags |= self.earlier_flag }
    }
}

/// Whether [`Role::run`], or a command of PostgreSQL's that works like it, is under way.
pub fn is_restricted() -> bool {
    // SAFETY: reads the backend's state only.
    unsafe { pg_sys::InSecurityRestrictedOperation() }
}

/// Runs `work` with `FORCE ROW LEVEL SECURITY` lifted from the current user's own tables, as for a foreign key's check.
pub fn unforced<T>(work: impl FnOnce() -> T) -> T {
    Role::current().with_security_flags(pg_sys::SECURITY_NOFORCE_RLS, work)
}

/// Works like [`unforced`], but only if the table has row security.
pub fn unforced_on<T>(table: Relation, work: impl FnOnce() -> T) -> T {
    if table.has_row_security() { unforced(work) } else { work() }
}

#[cfg(any(test, feature = "pg_test"))]
#[pgrx::pg_schema]
mod tests {
    use super::Role;
    use crate::pg::backend::{settings, spi};
    use crate::pg::relation::Relation;
    use crate::pg::transaction;
    use crate::sql::{QualifiedName, sql};
    use pgrx::prelude::*;

    #[pg_test]
    fn a_failed_subtransaction_undoes_its_work_and_its_settings() {
        let work = || spi::execute(&sql!("CREATE TABLE public.t (); SELECT 1 / 0"));
        let failed = transaction::in_subtransaction(|| Role::current().run(&["TimeZone=Asia/Tokyo"], work));
        assert_eq!(failed.unwrap_err().sqlstate(), "22012");
        assert_eq!(Relation::find(&QualifiedName::new("public", "t")), None);
        assert_ne!(settings::setting("TimeZone").unwrap(), "Asia/Tokyo");
    }
}
