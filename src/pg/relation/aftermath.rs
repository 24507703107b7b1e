//! What DDL may have done to a relation that freshet relies on.

use super::class::Relation;
use crate::pg::transaction::lock::LockMode;
use pgrx::pg_sys;
use std::ffi::CStr;

/// PostgreSQL's limit on the columns of a table or a composite type.
pub const MOST_ATTRIBUTES: usize = pg_sys::MaxHeapAttributeNumber as usize;

impl Relation {
    /// The number of its columns with those that were dropped, which count towards [`MOST_ATTRIBUTES`].
    pub fn attribute_count(self) -> usize {
        self.class(|class| class.relnatts as usize).unwrap_or(0)
    }

    pub fn column_name(self, number: i16) -> Option<String> {
        self.columns().into_iter().find(|column| column.number == number).map(|column| column.name)
    }

    /// Whether the active snapshot sees that it exists.
    pub fn is_in_snapshot(self) -> bool {
        let mut key = pg_sys::ScanKeyData::default();
        // SAFETY: the first column of `pg_class` is the OID that this index is on, and all that is opened is closed.
        unsafe {
            let (equal, index) = (pg_sys::BTEqualStrategyNumber as u16, pg_sys::ClassOidIndexId.into());
            pg_sys::ScanKeyInit(&mut key, 1, equal, pg_sys::F_OIDEQ.into(), self.oid().into());
            let classes = pg_sys::table_open(pg_sys::RelationRelationId, LockMode::AccessShare as i32);
            let scan = pg_sys::systable_beginscan(classes, index, true, pg_sys::GetActiveSnapshot(), 1, &mut key);
            let is_found = !pg_sys::systable_getnext(scan).is_null();
            pg_sys::systable_endscan(scan);
            pg_sys::table_close(classes, LockMode::AccessShare as i32);
            is_found
        }
    }

    /// Whether it has the trigger `freshet_refuse_write`, firing always and before every statement that writes.
    pub fn refuses_writes(self) -> bool {
        const EVENTS: u32 = pg_sys::TRIGGER_TYPE_BEFORE
            | pg_sys::TRIGGER_TYPE_INSERT
            | pg_sys::TRIGGER_TYPE_UPDATE
            | pg_sys::TRIGGER_TYPE_DELETE
            | pg_sys::TRIGGER_TYPE_TRUNCATE;
        // SAFETY: an open relation's list has `numtriggers` triggers, whose functions exist. Names are C strings.
        self.with(|relation| unsafe {
            let Some(all) = relation.trigdesc.as_ref() else { return false };
            std::slice::from_raw_parts(all.triggers, all.numtriggers as usize).iter().any(|trigger| {
                CStr::from_ptr(trigger.tgname) == c"freshet_refuse_write"
                    && CStr::from_ptr(pg_sys::get_func_name(trigger.tgfoid)) == c"refuse_write"
                    && trigger.tgtype as u32 == EVENTS
                    && trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS
                    && trigger.tgqual.is_null()
                    && trigger.tgnattr == 0
            })
        })
    }
}
