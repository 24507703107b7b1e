//! What relations were just before they were dropped, which `sql_drop` comes too late to ask.

use super::class::{Persistence, Relation};
use crate::pg::backend::identity::Role;
use crate::sql::QualifiedName;
use pgrx::pg_guard;
use pgrx::pg_sys::{self, ObjectAccessType, Oid};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

#[derive(Clone)]
pub struct Dropped {
    pub relation: Relation,
    pub name: QualifiedName,
    /// The relation's kind and name, such as `table public.orders`.
    pub described: String,
    pub owner: Role,
    pub columns: Vec<String>,
    /// The relation, then the tables that it was a partition of.
    pub lineage: Vec<Relation>,
}

struct Hooks {
    listener: fn(Dropped),
    /// The hook that was there before.
    next: pg_sys::object_access_hook_type,
}

static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// Calls `listener` for each table or view that is dropped, for the rest of the backend's life.
pub fn listen(listener: fn(Dropped)) {
    HOOKS.get_or_init(|| {
        // SAFETY: a backend has one thread, and the hook that was there is called in turn.
        let next = unsafe { std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)) };
        Hooks { listener, next }
    });
}

/// PostgreSQL also calls this hook for each function that a query runs. So it has no guard, and nothing to drop.
unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    column: c_int,
    argument: *mut c_void,
) {
    // SAFETY: the next hook gets the arguments as they came.
    unsafe {
        if access == ObjectAccessType::OAT_DROP && class == pg_sys::RelationRelationId && column == 0 {
            tell_listener(object);
        }
        if let Some(Hooks { next: Some(next), .. }) = HOOKS.get() {
            next(access, class, object, column, argument);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn tell_listener(object: Oid) {
    if let Some(hooks) = HOOKS.get()
        && let Some(dropped) = describe(Relation::new(object.to_u32()))
    {
        (hooks.listener)(dropped);
    }
}

/// `None` for a relation that is temporary, or is neither a table nor a view.
fn describe(relation: Relation) -> Option<Dropped> {
    if !relation.has_rows() || relation.persistence() == Persistence::Temporary {
        return None;
    }
    Some(Dropped {
        relation,
        name: relation.name().ok()?,
        described: relation.described(),
        owner: relation.owner().ok()?,
        columns: relation.columns().into_iter().map(|column| column.name).collect(),
        lineage: relation.lineage(),
    })
}
