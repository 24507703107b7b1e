//! What the current user may do with a relation.

use super::class::{Relation, RelationKind};
use super::column::Column;
use crate::pg::ffi::compat;
use pgrx::pg_sys;

const GRANTED: pg_sys::AclResult::Type = pg_sys::AclResult::ACLCHECK_OK;

#[derive(Clone, Copy)]
pub enum Right {
    Select = pg_sys::ACL_SELECT as isize,
    Delete = pg_sys::ACL_DELETE as isize,
    Trigger = pg_sys::ACL_TRIGGER as isize,
}

impl Relation {
    /// Whether the current user has this right. A relation that does not exist allows nothing.
    pub fn allows(self, right: Right) -> bool {
        let mut is_missing = false;
        // SAFETY: any OID may be asked about.
        unsafe {
            pg_sys::pg_class_aclcheck_ext(self.oid(), pg_sys::GetUserId(), right as _, &mut is_missing) == GRANTED
        }
    }

    /// Whether the current user may use the relation's schema and select these columns. If none are listed, the right
    /// to any one column will do.
    pub fn is_readable(self, columns: &[Column]) -> bool {
        let Some(schema) = self.class(|class| class.relnamespace) else { return false };
        // SAFETY: the schema is that of an existing relation.
        let may_use_schema = unsafe { compat::may_use_schema(schema) };
        may_use_schema && (self.allows(Right::Select) || self.allows_selecting(columns))
    }

    /// Looks only at the rights that were granted on single columns.
    fn allows_selecting(self, columns: &[Column]) -> bool {
        let select = Right::Select as _;
        // SAFETY: a relation or a column that does not exist is an error.
        unsafe {
            let user = pg_sys::GetUserId();
            let on_any_column =
                pg_sys::pg_attribute_aclcheck_all(self.oid(), user, select, pg_sys::AclMaskHow::ACLMASK_ANY);
            let is_granted =
                |column: &Column| pg_sys::pg_attribute_aclcheck(self.oid(), column.number, user, select) == GRANTED;
            on_any_column == GRANTED && columns.iter().all(is_granted)
        }
    }

    /// Whether the relation is a view that reads its tables with the rights of its user, and not of its owner.
    pub fn is_security_invoker(self) -> bool {
        // SAFETY: the options of a view are null or `ViewOptions`.
        let is_set = |view: &pg_sys::RelationData| unsafe {
            view.rd_options.cast::<pg_sys::ViewOptions>().as_ref().is_some_and(|options| options.security_invoker)
        };
        self.kind() == RelationKind::View && self.with(is_set)
    }

    /// Whether row security is on, whomever it applies to.
    pub fn has_policies_enabled(self) -> bool {
        self.class(|class| class.relrowsecurity) == Some(true)
    }

    /// Whether policies apply when the current user reads the table.
    pub fn has_row_security(self) -> bool {
        // SAFETY: any OID may be asked about.
        unsafe {
            pg_sys::check_enable_rls(self.oid(), pg_sys::InvalidOid, true)
                == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
        }
    }
}
