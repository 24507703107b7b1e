//! What belongs to a session and not to a role: the session user, and the settings that applications invent.

use super::identity::{self, Role};
use super::settings::setting;
use crate::error::Result;
use crate::pg::ffi::{compat, text};
use crate::pg::transaction;
use pgrx::pg_sys;

/// A setting such as `app.tenant`, which neither PostgreSQL nor a loaded library defines.
pub struct CustomSetting {
    pub name: String,
    pub value: String,
    /// The value in the server's configuration. It is empty if that has none.
    pub server_value: String,
}

/// The custom settings that this session has met. Their names are in lower case.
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
            let server_value = if is_from_server { text::owned(placeholder.reset_val) } else { None };
            settings.push(CustomSetting {
                name: text::owned((*record).name).unwrap_or_default().to_lowercase(),
                value: text::owned(*placeholder.variable).unwrap_or_default(),
                server_value: server_value.unwrap_or_default(),
            });
        }
    }
    settings
}

/// Whether nothing defines a setting of this name.
pub fn is_custom(name: &str) -> bool {
    // SAFETY: the name is a C string, and may be unknown.
    let flags = unsafe { pg_sys::GetConfigOptionFlags(text::palloc(name), true) };
    let is_placeholder = flags & pg_sys::GUC_CUSTOM_PLACEHOLDER as i32 != 0;
    is_placeholder || (name.contains('.') && setting(name).is_none())
}

/// Runs `work` with this role as `session_user`. The caller must be in a restricted operation, so that `work` cannot
/// use the session user to change role.
pub fn with_session_user<T>(role: Role, work: impl FnOnce() -> Result<T>) -> Result<T> {
    /// No abort restores the session user, so it is restored while an error unwinds too.
    struct Restore(SessionUser);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.apply();
        }
    }
    assert!(identity::is_restricted());
    let caller = SessionUser::current();
    if caller.user.oid == role.0 {
        return work();
    }
    let stand_in = SessionUser { user: FlaggedRole::new(role.0), role: caller.role };
    let _restore = Restore(caller);
    stand_in.apply();
    // A subtransaction ends any parallel mode that an error leaves, in which the caller could not be put back.
    transaction::in_subtransaction(work)
}

/// A role as PostgreSQL keeps it for a session.
#[derive(Clone, Copy)]
struct FlaggedRole {
    oid: pg_sys::Oid,
    is_superuser: bool,
}

impl FlaggedRole {
    fn new(oid: pg_sys::Oid) -> Self {
        // SAFETY: any OID may be asked about.
        Self { oid, is_superuser: unsafe { pg_sys::superuser_arg(oid) } }
    }
}

struct SessionUser {
    user: FlaggedRole,
    /// The role of `SET ROLE`, or an invalid OID.
    role: FlaggedRole,
}

impl SessionUser {
    fn current() -> Self {
        // SAFETY: a connected backend has a session user.
        unsafe {
            Self {
                user: FlaggedRole::new(pg_sys::GetSessionUserId()),
                role: FlaggedRole::new(pg_sys::GetCurrentRoleId()),
            }
        }
    }

    /// Makes this the session's user, and leaves the current user as it is.
    fn apply(&self) {
        let mut current_user = pg_sys::InvalidOid;
        let mut context = 0;
        // SAFETY: no other code runs until the current user and the restrictions are back. Nothing here reads a
        // catalog.
        unsafe {
            pg_sys::GetUserIdAndSecContext(&mut current_user, &mut context);
            pg_sys::SetUserIdAndSecContext(current_user, 0);
            pg_sys::SetSessionAuthorization(self.user.oid, self.user.is_superuser);
            pg_sys::SetCurrentRoleId(self.role.oid, self.role.is_superuser);
            pg_sys::SetUserIdAndSecContext(current_user, context);
        }
    }
}

/// Whether the session has the settings that every script of `pg_dump` starts with.
pub fn is_restoring() -> bool {
    ["check_function_bodies", "row_security"].iter().all(|name| setting(name).as_deref() == Some("off"))
}
