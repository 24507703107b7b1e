//! Triggers: those that a table has, and the one that is firing.

use super::class::Relation;
use crate::pg::ffi::text;
use crate::sql::QualifiedName;
use pgrx::pg_sys::{self, TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_ROW, TRIGGER_TYPE_TRUNCATE};

/// When a trigger is defined to fire.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// `AFTER INSERT OR UPDATE OR DELETE ... FOR EACH ROW`
    AfterEachRow,
    /// `BEFORE TRUNCATE`
    BeforeTruncate,
}

const ROW_EVENTS: u32 = pg_sys::TRIGGER_TYPE_INSERT | pg_sys::TRIGGER_TYPE_UPDATE | pg_sys::TRIGGER_TYPE_DELETE;

/// A trigger's definition.
pub struct TriggerDefinition {
    function: pg_sys::Oid,
    /// The bits of `pg_trigger.tgtype`.
    events: u32,
    /// Whether it fires at once for each of its events: it is enabled `ALWAYS`, is not deferrable, and has neither a
    /// condition nor a list of columns.
    always_fires: bool,
}

impl TriggerDefinition {
    pub fn function_name(&self) -> QualifiedName {
        // SAFETY: each result is null or a C string.
        unsafe {
            let schema = text::owned(pg_sys::get_namespace_name(pg_sys::get_func_namespace(self.function)));
            let name = text::owned(pg_sys::get_func_name(self.function));
            QualifiedName::new(&schema.unwrap_or_default(), name.unwrap_or_default())
        }
    }

    /// Whether the trigger fires at every such event, and at no other.
    pub fn always_fires(&self, timing: Timing) -> bool {
        let events = match timing {
            Timing::AfterEachRow => TRIGGER_TYPE_ROW | ROW_EVENTS,
            Timing::BeforeTruncate => TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_TRUNCATE,
        };
        self.always_fires && self.events == events
    }

    /// Whether the trigger fires before every statement that writes to its table, `TRUNCATE` included.
    pub fn fires_before_every_write(&self) -> bool {
        self.always_fires && self.events == TRIGGER_TYPE_BEFORE | ROW_EVENTS | TRIGGER_TYPE_TRUNCATE
    }
}

impl Relation {
    /// The table's trigger of this name.
    pub fn trigger(self, name: &str) -> Option<TriggerDefinition> {
        self.with_triggers(|triggers| {
            // SAFETY: a trigger's name is a C string.
            let trigger =
                triggers.iter().find(|trigger| unsafe { text::owned(trigger.tgname) }.as_deref() == Some(name))?;
            let is_unconditional = trigger.tgqual.is_null() && trigger.tgnattr == 0 && !trigger.tgdeferrable;
            Some(TriggerDefinition {
                function: trigger.tgfoid,
                events: trigger.tgtype as u32,
                always_fires: is_unconditional && trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS,
            })
        })
    }

    /// The unique indexes that foreign keys refer to, those of other tables too. Each foreign key has an internal
    /// trigger for deletes on the table that it refers to.
    pub fn referenced_indexes(self) -> Vec<Self> {
        let is_delete_action = |trigger: &&pg_sys::Trigger| {
            trigger.tgisinternal && trigger.tgtype as u32 & pg_sys::TRIGGER_TYPE_DELETE != 0
        };
        self.with_triggers(|triggers| {
            triggers.iter().filter(is_delete_action).filter_map(|action| Self::from_oid(action.tgconstrindid)).collect()
        })
    }

    /// The unique indexes that foreign keys refer to with `ON UPDATE CASCADE`.
    pub fn indexes_that_cascade_updates(self) -> Vec<Self> {
        let cascades = |trigger: &&pg_sys::Trigger| trigger.tgfoid.to_u32() == pg_sys::F_RI_FKEY_CASCADE_UPD;
        self.with_triggers(|triggers| {
            triggers.iter().filter(cascades).filter_map(|action| Self::from_oid(action.tgconstrindid)).collect()
        })
    }

    fn with_triggers<T>(self, read: impl FnOnce(&[pg_sys::Trigger]) -> T) -> T {
        // SAFETY: an open relation's list is null, or has `numtriggers` triggers.
        self.with(|relation| unsafe {
            match relation.trigdesc.as_ref() {
                Some(all) => read(std::slice::from_raw_parts(all.triggers, all.numtriggers as usize)),
                None => read(&[]),
            }
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum TriggerEvent {
    Insert,
    Update,
    Delete,
    Truncate,
}

/// A call of a trigger's function.
pub struct Firing<'a>(&'a pg_sys::TriggerData);

impl<'a> Firing<'a> {
    /// # Safety
    /// PostgreSQL has passed the data to a call that is running.
    pub unsafe fn new(data: &'a pg_sys::TriggerData) -> Self {
        Self(data)
    }

    pub fn data(&self) -> &pg_sys::TriggerData {
        self.0
    }

    pub fn table(&self) -> Relation {
        // SAFETY: a trigger's relation is open.
        Relation::new(unsafe { (*self.0.tg_relation).rd_id }.to_u32())
    }

    /// The trigger's OID.
    pub fn id(&self) -> u32 {
        // SAFETY: a firing has its trigger.
        unsafe { (*self.0.tg_trigger).tgoid }.to_u32()
    }

    pub fn name(&self) -> String {
        // SAFETY: a firing has its trigger, whose name is a C string.
        unsafe { text::owned((*self.0.tg_trigger).tgname) }.unwrap_or_default()
    }

    /// `None` unless the trigger fires after a row, or for `TRUNCATE`.
    pub fn event(&self) -> Option<TriggerEvent> {
        let level_and_timing = self.0.tg_event & (pg_sys::TRIGGER_EVENT_ROW | pg_sys::TRIGGER_EVENT_TIMINGMASK);
        let is_after_row = level_and_timing == pg_sys::TRIGGER_EVENT_ROW | pg_sys::TRIGGER_EVENT_AFTER;
        match self.operation() {
            pg_sys::TRIGGER_EVENT_TRUNCATE => Some(TriggerEvent::Truncate),
            pg_sys::TRIGGER_EVENT_INSERT if is_after_row => Some(TriggerEvent::Insert),
            pg_sys::TRIGGER_EVENT_UPDATE if is_after_row => Some(TriggerEvent::Update),
            pg_sys::TRIGGER_EVENT_DELETE if is_after_row => Some(TriggerEvent::Delete),
            _ => None,
        }
    }

    /// Whether the trigger fires for `INSERT`, whatever its timing.
    pub fn is_insert(&self) -> bool {
        self.operation() == pg_sys::TRIGGER_EVENT_INSERT
    }

    /// Whether the trigger fires for `DELETE` or `TRUNCATE`, whatever its timing.
    pub fn removes_rows(&self) -> bool {
        matches!(self.operation(), pg_sys::TRIGGER_EVENT_DELETE | pg_sys::TRIGGER_EVENT_TRUNCATE)
    }

    fn operation(&self) -> u32 {
        self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK
    }
}
