//! Tells whether something that was derived from PostgreSQL's catalogs still holds.
//!
//! PostgreSQL announces each change to a relation, a function, a role and so on. Each announcement moves a counter, and
//! the counter's value is noted for the relation, or for everything if the change was not to a relation. A cached value
//! carries the counter from before it was derived.
//!
//! For example, a plan over `orders` is made at 41. `ALTER TABLE customers` moves the counter to 42, and the plan still
//! holds. `ALTER TABLE orders` notes 43 for `orders`, and the plan no longer holds.

use super::class::Relation;
use pgrx::pg_sys::{self, Datum, SysCacheIdentifier::*};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

/// Past this many changed relations, all count as changed.
const MOST_RELATIONS: usize = 10_000;

/// The OID by which PostgreSQL announces a change to all relations.
const EVERYTHING: u32 = 0;

thread_local! {
    static COUNTER: Cell<u64> = const { Cell::new(0) };
    static ALL_CHANGED_AT: Cell<u64> = const { Cell::new(0) };
    static CHANGED_AT: RefCell<HashMap<u32, u64>> = RefCell::default();
}

pub fn init() {
    extern "C-unwind" fn on_relation(_: Datum, relation: pg_sys::Oid) {
        note_change(relation.to_u32());
    }
    extern "C-unwind" fn on_other(_: Datum, _: i32, _: u32) {
        note_change(EVERYTHING);
    }
    let other_caches = [
        PROCOID,
        OPEROID,
        NAMESPACEOID,
        AUTHOID,
        AUTHMEMROLEMEM,
        ENUMOID,
        COLLOID,
        CASTSOURCETARGET,
        TSCONFIGMAP,
        TSDICTOID,
        FOREIGNSERVEROID,
    ];
    // SAFETY: the callbacks live as long as the process, and call nothing in PostgreSQL.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation), Datum::null());
        for cache in other_caches {
            pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(on_other), Datum::null());
        }
    }
}

fn note_change(relation: u32) {
    let now = COUNTER.get() + 1;
    COUNTER.set(now);
    CHANGED_AT.with_borrow_mut(|changed_at| {
        if relation == EVERYTHING || changed_at.len() >= MOST_RELATIONS {
            changed_at.clear();
            ALL_CHANGED_AT.set(now);
        }
        changed_at.insert(relation, now);
    });
}

/// The counter's value. Take it before the catalogs are read.
#[derive(Clone)]
pub struct CacheVersion(Cell<u64>);

impl CacheVersion {
    pub fn now() -> Self {
        Self(Cell::new(COUNTER.get()))
    }

    /// Whether these relations, and all functions, roles and schemas, are as they were.
    pub fn holds_for(&self, relations: impl IntoIterator<Item = Relation>) -> bool {
        let version = self.0.get();
        if version == COUNTER.get() {
            return true;
        }
        let has_changed = |relation: Relation| {
            CHANGED_AT.with_borrow(|changed_at| changed_at.get(&relation.id()).is_some_and(|&at| at > version))
        };
        if ALL_CHANGED_AT.get() > version || relations.into_iter().any(has_changed) {
            return false;
        }
        // The next call can then take the short way above.
        self.0.set(COUNTER.get());
        true
    }
}

/// Makes every backend see the relation as changed, once this transaction commits.
pub fn invalidate(relation: Relation) {
    // SAFETY: a relation that does not exist is an error.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation.oid()) }
}

/// As [`invalidate`], and this backend sees that before its next command too.
pub fn invalidate_at_once(relation: Relation) {
    invalidate(relation);
    note_change(relation.id());
}

/// Makes every backend see everything as changed, once this transaction commits. A change to a type needs this, because
/// the cache of types is invalidated too often to be listened to.
pub fn invalidate_all() {
    const PG_CAST: u32 = 2605;
    // SAFETY: the OID is that of a catalog.
    unsafe { pg_sys::CacheInvalidateCatalog(PG_CAST.into()) }
}
