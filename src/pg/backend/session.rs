//! What belongs to a session and not to a role: the session user, and the settings that applications invent.

use super::identity::{self, Role};
use crate::error::Result;
use crate::pg::ffi::{compat, text};
use crate::pg::transaction;
use pgrx::pg_sys;

/// A setting such as `app.tenant`, which neither PostgreSQL nor a loaded library defines.
pub struct CustomSetting {
    pub name: String,
    pub value: String,
    /// From the server's configuration, or empty.
    pub server_value: String,
}

/// Those that this session has met. Their names are in lower case.
pub fn custom_settings() -> Vec<CustomSetting> {
    let mut settings = Vec::new();
    // SAFETY: PostgreSQL keeps each such setting as a string, in a placeholder.
    unsafe {
        for &record in compat::all_settings() {
            if (*record).flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 == 0 {
                continue;
            }
            let placeholder = &*record.cast::<pg_sys::config_string>();
            let is_from_server = (*record).reset_source <= pg_sys::GucSource::PGC_S_ARGV;
            settings.push(CustomSetting {
                name: text::owned((*record).name).unwrap_or_default().to_lowercase(),
                value: text::owned(*placeholder.variable).unwrap_or_default(),
                server_value: text::owned(placeholder.reset_val).filter(|_| is_from_server).unwrap_or_default(),
            });
        }
    }
    settings
}

/// Whether nothing defines a setting of this name.
pub fn is_custom(name: &str) -> bool {
    // SAFETY: the name is a C string, and may be unknown.
    let flags = unsafe { pg_sys::GetConfigOptionFlags(text::palloc(name), true) };
    flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 != 0 || (name.contains('.') && identity::setting(name).is_none())
}

/// Runs `work` with this role as `session_user`. The caller must be in a restricted operation, in which `work` cannot
/// use that to change role.
pub fn with_session_user<T>(role: Role, work: impl FnOnce() -> Result<T>) -> Result<T> {
    /// No abort restores the session user, so this does it while unwinding too.
    struct Restore(SessionUser);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.apply();
        }
    }
    assert!(identity::is_restricted());
    let caller = SessionUser::current();
    if caller.user.0 == role.0 {
        return work();
    }
    let stand_in = SessionUser { user: with_superuser_flag(role.0), role: caller.role };
    let _restore = Restore(caller);
    stand_in.apply();
    // A subtransaction ends any parallel mode that an error leaves, in which the caller could not be put back.
    transaction::in_subtransaction(work)
}

struct SessionUser {
    user: (pg_sys::Oid, bool),
    /// That of `SET ROLE`, or an invalid OID.
    role: (pg_sys::Oid, bool),
}

fn with_superuser_flag(role: pg_sys::Oid) -> (pg_sys::Oid, bool) {
    // SAFETY: any OID may be asked about.
    (role, unsafe { pg_sys::superuser_arg(role) })
}

impl SessionUser {
    fn current() -> Self {
        // SAFETY: a connected backend has a session user.
        let (user, role) = unsafe { (pg_sys::GetSessionUserId(), pg_sys::GetCurrentRoleId()) };
        Self { user: with_superuser_flag(user), role: with_superuser_flag(role) }
    }

    /// Leaves the current user as it is.
    fn apply(&self) {
        let (mut current_user, mut context) = (pg_sys::InvalidOid, 0);
        // SAFETY: no other code runs until the current user and the restrictions are back. Nothing here reads a catalog.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut current_user, &mut context);
            pg_sys::SetUserIdAndSecContext(current_user, 0);
            pg_sys::SetSessionAuthorization(self.user.0, self.user.1);
            pg_sys::SetCurrentRoleId(self.role.0, self.role.1);
            pg_sys::SetUserIdAndSecContext(current_user, context);
        }
    }
}

/// Whether the session has the settings that every script of `pg_dump` starts with.
pub fn is_restoring() -> bool {
    ["check_function_bodies", "row_security"].iter().all(|name| identity::setting(name).as_deref() == Some("off"))
}
