//! Triggers: those that a table has, and the one that is firing.

use super::class::Relation;
use crate::pg::ffi::text;
use pgrx::pg_sys;

#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    AfterEachRow,
    BeforeTruncate,
}

impl Relation {
    /// `None` without a trigger of this name. Else whether it calls `freshet.capture()` at every such event.
    pub fn trigger_captures(self, name: &str, timing: Timing) -> Option<bool> {
        let wanted = match timing {
            Timing::AfterEachRow => {
                pg_sys::TRIGGER_TYPE_ROW
                    | pg_sys::TRIGGER_TYPE_INSERT
                    | pg_sys::TRIGGER_TYPE_UPDATE
                    | pg_sys::TRIGGER_TYPE_DELETE
            }
            Timing::BeforeTruncate => pg_sys::TRIGGER_TYPE_BEFORE | pg_sys::TRIGGER_TYPE_TRUNCATE,
        };
        // SAFETY: an open relation's list has `numtriggers` triggers, and the names are C strings.
        self.with(|relation| unsafe {
            let all = relation.trigdesc.as_ref()?;
            let mut triggers = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize).iter();
            let trigger = *triggers.find(|it| text::owned(it.tgname).as_deref() == Some(name))?;
            let is_unconditional = trigger.tgqual.is_null() && trigger.tgnattr == 0 && !trigger.tgdeferrable;
            let schema = text::owned(pg_sys::get_namespace_name(pg_sys::get_func_namespace(trigger.tgfoid)));
            let is_ours = (schema.as_deref(), text::owned(pg_sys::get_func_name(trigger.tgfoid)).as_deref())
                == (Some("freshet"), Some("capture"));
            Some(
                is_ours
                    && is_unconditional
                    && trigger.tgtype as u32 == wanted
                    && trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS,
            )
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

pub struct Firing<'a>(pub &'a pg_sys::TriggerData);

impl Firing<'_> {
    pub fn table(&self) -> Relation {
        // SAFETY: a trigger's relation is open.
        Relation::new(unsafe { (*self.0.tg_relation).rd_id }.to_u32())
    }

    pub fn id(&self) -> u32 {
        // SAFETY: a firing has its trigger.
        unsafe { (*self.0.tg_trigger).tgoid }.to_u32()
    }

    pub fn name(&self) -> String {
        // SAFETY: a firing has its trigger, whose name is a C string.
        unsafe { text::owned((*self.0.tg_trigger).tgname) }.unwrap_or_default()
    }

    /// `None` unless it fires after a row, or for `TRUNCATE`.
    pub fn event(&self) -> Option<TriggerEvent> {
        let after_row = self.0.tg_event & (pg_sys::TRIGGER_EVENT_ROW | pg_sys::TRIGGER_EVENT_TIMINGMASK)
            == pg_sys::TRIGGER_EVENT_ROW;
        match self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
            pg_sys::TRIGGER_EVENT_TRUNCATE => Some(TriggerEvent::Truncate),
            pg_sys::TRIGGER_EVENT_INSERT if after_row => Some(TriggerEvent::Insert),
            pg_sys::TRIGGER_EVENT_UPDATE if after_row => Some(TriggerEvent::Update),
            pg_sys::TRIGGER_EVENT_DELETE if after_row => Some(TriggerEvent::Delete),
            _ => None,
        }
    }

    /// Whatever the trigger's timing.
    pub fn is_insert(&self) -> bool {
        self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK == pg_sys::TRIGGER_EVENT_INSERT
    }

    /// Whether it fires for `DELETE` or `TRUNCATE`, whatever the trigger's timing.
    pub fn removes_rows(&self) -> bool {
        let operation = self.0.tg_event & pg_sys::TRIGGER_EVENT_OPMASK;
        [pg_sys::TRIGGER_EVENT_DELETE, pg_sys::TRIGGER_EVENT_TRUNCATE].contains(&operation)
    }
}
