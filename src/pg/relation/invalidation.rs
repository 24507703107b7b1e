//! Tells whether something derived from PostgreSQL's catalogs still holds.

use super::class::Relation;
use pgrx::pg_sys::{self, Datum, SysCacheIdentifier::*};
use std::cell::{Cell, RefCell};
use std::collections::HashMap;

/// Past this many changed relations, all count as changed.
const MOST_RELATIONS: usize = 10_000;

thread_local! {
    static CLOCK: Cell<u64> = const { Cell::new(0) };
    static ALL_CHANGED_AT: Cell<u64> = const { Cell::new(0) };
    static CHANGED_AT: RefCell<HashMap<u32, u64>> = RefCell::default();
}

fn changed(relation: u32) {
    CLOCK.set(CLOCK.get() + 1);
    CHANGED_AT.with_borrow_mut(|relations| {
        if relation == 0 || relations.len() >= MOST_RELATIONS {
            relations.clear();
            ALL_CHANGED_AT.set(CLOCK.get());
        }
        relations.insert(relation, CLOCK.get());
    });
}

pub fn init() {
    extern "C-unwind" fn on_relation(_: Datum, relation: pg_sys::Oid) {
        changed(relation.to_u32());
    }
    extern "C-unwind" fn on_other(_: Datum, _: i32, _: u32) {
        changed(0);
    }
    // SAFETY: the callbacks live as long as the process, and call nothing in PostgreSQL.
    unsafe {
        pg_sys::CacheRegisterRelcacheCallback(Some(on_relation), Datum::null());
        let caches = [PROCOID, OPEROID, NAMESPACEOID, AUTHOID, AUTHMEMROLEMEM, ENUMOID, COLLOID];
        for cache in caches.into_iter().chain([CASTSOURCETARGET, TSCONFIGMAP, TSDICTOID]) {
            pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(on_other), Datum::null());
        }
    }
}

/// Taken before the catalogs are read.
#[derive(Clone)]
pub struct CacheVersion(Cell<u64>);

impl CacheVersion {
    pub fn now() -> Self {
        Self(Cell::new(CLOCK.get()))
    }

    /// Whether these relations, and all functions, roles and schemas, are as they were.
    pub fn holds_for(&self, relations: impl IntoIterator<Item = Relation>) -> bool {
        let taken = self.0.get();
        let unchanged =
            |changes: &HashMap<u32, u64>| relations.into_iter().all(|it| changes.get(&it.id()) <= Some(&taken));
        let holds = taken == CLOCK.get() || (ALL_CHANGED_AT.get() <= taken && CHANGED_AT.with_borrow(unchanged));
        if holds {
            self.0.set(CLOCK.get());
        }
        holds
    }
}

/// Makes every backend see everything as changed, once this transaction commits. It is for a change to a type, since
/// the cache of types is invalidated too often to be listened to.
pub fn announce_all() {
    const PG_CAST: u32 = 2605;
    // SAFETY: that is the OID of a catalog.
    unsafe { pg_sys::CacheInvalidateCatalog(PG_CAST.into()) }
}

/// Makes every backend see the relation as changed, once this transaction commits.
pub fn invalidate(relation: Relation) {
    // SAFETY: a relation that does not exist is an error.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(relation.oid()) }
}
