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
    /// Such as `table public.orders`.
    pub described: String,
    pub owner: Role,
    pub columns: Vec<String>,
    /// It, then the tables that it was a partition of.
    pub lineage: Vec<Relation>,
}

static HOOKS: OnceLock<(fn(Dropped), pg_sys::object_access_hook_type)> = OnceLock::new();

/// Calls `listener` for each table or view that is dropped, for the rest of the backend's life.
pub fn listen(listener: fn(Dropped)) {
    // SAFETY: a backend has one thread, and the hook that was there is called in turn.
    HOOKS
        .get_or_init(|| (listener, unsafe { std::ptr::replace(&raw mut pg_sys::object_access_hook, Some(on_access)) }));
}

/// It is also called for each function that a query runs, so it has no guard, and nothing to drop.
unsafe extern "C-unwind" fn on_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    // SAFETY: the next hook gets the arguments as they came.
    unsafe {
        if access == ObjectAccessType::OAT_DROP && class == pg_sys::RelationRelationId && part == 0 {
            tell(object);
        }
        if let Some((_, Some(next))) = HOOKS.get() {
            next(access, class, object, part, argument);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn tell(object: Oid) {
    let relation = Relation::new(object.to_u32());
    if relation.has_rows()
        && relation.persistence() != Persistence::Temporary
        && let (Some((listener, _)), Ok(name), Ok(owner)) = (HOOKS.get(), relation.name(), relation.owner())
    {
        let columns = relation.columns().into_iter().map(|column| column.name).collect();
        listener(Dropped {
            relation,
            name,
            described: relation.described(),
            owner,
            columns,
            lineage: relation.lineage(),
        });
    }
}
