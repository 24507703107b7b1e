//! What the current user may do with a relation.

use super::class::{Relation, RelationKind};
use super::column::Column;
use crate::pg::ffi::compat;
use pgrx::pg_sys;

#[derive(Clone, Copy)]
pub enum Right {
    Select = pg_sys::ACL_SELECT as isize,
    Delete = pg_sys::ACL_DELETE as isize,
    Trigger = pg_sys::ACL_TRIGGER as isize,
}

impl Relation {
    pub fn allows(self, right: Right) -> bool {
        // SAFETY: a relation that does not exist allows nothing.
        unsafe {
            pg_sys::pg_class_aclcheck_ext(self.oid(), pg_sys::GetUserId(), right as _, &mut false)
                == pg_sys::AclResult::ACLCHECK_OK
        }
    }

    /// Whether the current user may use its schema and select these columns, or with none, any one.
    pub fn is_readable(self, columns: &[Column]) -> bool {
        let (select, granted) = (Right::Select as _, pg_sys::AclResult::ACLCHECK_OK);
        // SAFETY: the schema is that of an existing relation.
        if !self.class(|class| class.relnamespace).is_some_and(|schema| unsafe { compat::may_use_schema(schema) }) {
            return false;
        }
        // SAFETY: a relation or a column that does not exist is an error.
        self.allows(Right::Select)
            || unsafe {
                let user = pg_sys::GetUserId();
                pg_sys::pg_attribute_aclcheck_all(self.oid(), user, select, pg_sys::AclMaskHow::ACLMASK_ANY) == granted
                    && columns
                        .iter()
                        .all(|it| pg_sys::pg_attribute_aclcheck(self.oid(), it.number, user, select) == granted)
            }
    }

    /// Whether it is a view that reads its tables with the rights of its user, and not of its owner.
    pub fn is_security_invoker(self) -> bool {
        // SAFETY: the options of a view are null or `ViewOptions`.
        let is_set = |view: &pg_sys::RelationData| unsafe {
            view.rd_options.cast::<pg_sys::ViewOptions>().as_ref().is_some_and(|options| options.security_invoker)
        };
        self.kind() == RelationKind::View && self.with(is_set)
    }

    pub fn has_row_security(self) -> bool {
        // SAFETY: any OID may be asked about.
        unsafe {
            pg_sys::check_enable_rls(self.oid(), pg_sys::InvalidOid, true)
                == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
        }
    }
}
