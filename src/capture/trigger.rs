//! The trigger on each source. Every written row pays for this file.
//!
//! The trigger lets a valid write pass, and marks what it cannot log as a gap. The one exception is a row that is too
//! large for the log: its change is refused if a stream or a history would miss it.
//!
//! Anyone may attach the trigger function to a table under any name. So a trigger's name leads to a log only if that
//! log's source is the firing table, or a table that the firing one is a partition of.

use super::change::Operation;
use super::large_values;
use super::log::Log;
use super::raw::batch::Gap;
use super::raw::changes::Marks;
use super::raw::packer::{Packer, TooLarge};
use super::raw::provenance::Provenance;
use super::write::{self, LogTarget};
use crate::catalog::{readers, version};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::relation::Visibility;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::relation::trigger::{Firing, Timing, TriggerEvent};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;

/// Where one trigger's rows go.
struct Route {
    /// When the route was found. It holds until one of `depends_on` is invalidated.
    found_at: CacheVersion,
    /// The firing table, the log's table and its row type.
    depends_on: [Relation; 3],
    log: Log,
    target: LogTarget,
    packer: Packer,
    /// Until the extension is updated, sessions of 0.1.0 may read the log. They need each value within its row.
    has_older_readers: bool,
}

thread_local! {
    /// By the trigger's OID. The routes are never dropped with the backend's statics, because dropping a packer calls
    /// PostgreSQL.
    static ROUTES: ManuallyDrop<RefCell<BTreeMap<u32, Rc<Route>>>> = ManuallyDrop::default();
}

impl Route {
    /// `None` for a trigger that belongs to no log, or whose log has no table yet, as in the middle of a restore.
    fn find(firing: &Firing) -> Result<Option<Self>> {
        let found_at = CacheVersion::now();
        let table = firing.table();
        let name = firing.name();
        let timing = match firing.event() {
            Some(TriggerEvent::Truncate) => Timing::BeforeTruncate,
            _ => Timing::AfterEachRow,
        };
        let Some(log) = Log::covering(table)?.into_iter().find(|log| log.trigger_name(timing) == name) else {
            return Ok(None);
        };
        let (Ok(target), Ok(row_type)) = (log.target(), log.row_type()) else { return Ok(None) };
        let packer = Packer::new(table, row_type);
        let has_older_readers = version::check().is_err();
        Ok(Some(Self { found_at, depends_on: [table, target.table, row_type], log, target, packer, has_older_readers }))
    }

    fn is_valid(&self) -> bool {
        self.found_at.holds_for(self.depends_on)
    }

    fn mark_gap(&self, firing: &Firing, what_happened: &str, column: Option<&String>) {
        let reason = format!("{} {what_happened}", firing.table().described());
        write::append_gap(self.target, Gap { reason, column: column.cloned() });
    }

    /// `operations` are those of the firing's row and, for an update, of its new version.
    fn log_row(&self, firing: &Firing, operations: [Operation; 2]) -> Result<bool, TooLarge> {
        let rows = self.packer.pack(firing, |value| {
            if self.has_older_readers { None } else { large_values::keep_apart(self.target, value) }
        })?;
        if rows[0].is_none() {
            // The update has changed no logged column.
            return Ok(false);
        }
        let change = operations.into_iter().zip(rows.into_iter().flatten());
        Ok(match provenance(firing, self.log.source) {
            Some(provenance) => write::append_fired(self.target, provenance, change),
            None => write::append(self.target, Marks::default(), change),
        })
    }

    fn log_all_as_deleted(&self) -> Result<bool, TooLarge> {
        self.packer.pack_all(Visibility::Now, |row| {
            write::append(self.target, Marks::default(), [(Operation::Delete, row)]);
        })?;
        Ok(true)
    }
}

fn cached_route(firing: &Firing) -> Result<Option<Rc<Route>>> {
    if let Some(known) = ROUTES.with(|routes| routes.borrow().get(&firing.id()).cloned())
        && known.is_valid()
    {
        return Ok(Some(known));
    }
    let Some(route) = Route::find(firing)?.map(Rc::new) else { return Ok(None) };
    ROUTES.with(|routes| {
        let mut routes = routes.borrow_mut();
        routes.retain(|_, other| other.is_valid());
        routes.insert(firing.id(), route.clone());
    });
    Ok(Some(route))
}

/// A departure counts only if the row stays within the source. A statement on a table above the source can move one
/// row out of it and the next one in, and the second is then a new row.
fn provenance(firing: &Firing, source: Relation) -> Option<Provenance> {
    let mut provenance = Provenance::of(firing)?;
    if provenance.is_departure {
        provenance.is_departure = !source.lineage()[1..].iter().any(|ancestor| ancestor.has_been_target());
    }
    Some(provenance)
}

/// Logs the change that the trigger fired for. Tells whether the scheduler should hear of it, which is so for a
/// transaction's first change.
pub fn on_change(firing: &Firing) -> Result<bool> {
    let Some(route) = cached_route(firing)? else { return Ok(false) };
    let Some(event) = firing.event() else { return Ok(false) };
    for column in &route.packer.unmatched {
        route.mark_gap(firing, &format!("has lost or changed its column {column}"), Some(column));
    }
    let logged = match event {
        TriggerEvent::Insert => route.log_row(firing, [Operation::Insert; 2]),
        TriggerEvent::Delete => route.log_row(firing, [Operation::Delete; 2]),
        TriggerEvent::Update => route.log_row(firing, [Operation::UpdateBefore, Operation::UpdateAfter]),
        TriggerEvent::Truncate if readers::any_insists_on_rows(route.log.id)? => route.log_all_as_deleted(),
        TriggerEvent::Truncate => {
            route.mark_gap(firing, "was truncated", None);
            Ok(true)
        }
    };
    match logged {
        Ok(is_news) => Ok(is_news),
        Err(TooLarge) => {
            route.log.miss_large_row()?;
            Ok(true)
        }
    }
}
