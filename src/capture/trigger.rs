//! The trigger on each source.
//!
//! It lets a valid write pass, and marks what it cannot log as a gap. The one exception is a row that is too large
//! for the log, where a reader could not make up for it. Anyone may attach the trigger, so it believes its name
//! only if that log's source is the firing table or a table that it is a partition of.

use super::change::Operation;
use super::log::Log;
use super::raw::batch::Gap;
use super::raw::changes::Marks;
use super::raw::packer::{Packer, TooLarge};
use super::raw::provenance::Provenance;
use super::write::{self, LogTarget};
use crate::catalog::readers;
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::relation::Visibility;
use crate::pg::relation::invalidation::CacheVersion;
use crate::pg::relation::trigger::{Firing, TriggerEvent};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;

/// Where one trigger's rows go.
struct Route {
    stamp: CacheVersion,
    /// The firing table, the log's table and its row type.
    depends_on: [Relation; 3],
    log: Log,
    target: LogTarget,
    packer: Packer,
}

thread_local! {
    /// By trigger. PostgreSQL cannot be called any more when a backend's statics are dropped.
    static ROUTES: ManuallyDrop<RefCell<BTreeMap<u32, Rc<Route>>>> = ManuallyDrop::default();
}

fn route(firing: &Firing) -> Result<Option<Rc<Route>>> {
    let known = ROUTES.with(|routes| routes.borrow().get(&firing.id()).cloned());
    if let Some(route) = known.filter(|route| route.stamp.holds_for(route.depends_on)) {
        return Ok(Some(route));
    }
    let (stamp, table, name) = (CacheVersion::now(), firing.table(), firing.name());
    let log = Log::covering(table)?
        .into_iter()
        .find(|log| log.trigger_name(firing.event() == Some(TriggerEvent::Truncate)) == name);
    let Some((log, target, row_type)) = log.and_then(|log| Some((log, log.target().ok()?, log.row_type().ok()?)))
    else {
        return Ok(None);
    };
    let route = Rc::new(Route {
        stamp,
        depends_on: [table, target.table, row_type],
        log,
        target,
        packer: Packer::new(table, row_type),
    });
    ROUTES.with(|routes| {
        let mut routes = routes.borrow_mut();
        routes.retain(|_, route| route.stamp.holds_for(route.depends_on));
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

/// Tells whether the scheduler should hear of it, which is so for a transaction's first change.
pub fn on_change(firing: &Firing) -> Result<bool> {
    let (Some(event), Some(route)) = (firing.event(), route(firing)?) else { return Ok(false) };
    let gap = |what: String, column| {
        write::append_gap(route.target, Gap { reason: format!("{} {what}", firing.table().described()), column })
    };
    for column in &route.packer.unmatched {
        gap(format!("has lost or changed its column {column}"), Some(column.clone()));
    }
    let append = |operations: [Operation; 2]| match route.packer.pack(firing)? {
        [None, _] => Ok(false),
        rows => {
            let rows = operations.into_iter().zip(rows.into_iter().flatten());
            Ok(match provenance(firing, route.log.source) {
                Some(provenance) => write::append_fired(route.target, provenance, rows),
                None => write::append(route.target, Marks::default(), rows),
            })
        }
    };
    let logged = match event {
        TriggerEvent::Insert => append([Operation::Insert; 2]),
        TriggerEvent::Delete => append([Operation::Delete; 2]),
        TriggerEvent::Update => append([Operation::UpdateBefore, Operation::UpdateAfter]),
        TriggerEvent::Truncate if readers::any_insists_on_rows(route.log.id)? => {
            let delete = |row| _ = write::append(route.target, Marks::default(), [(Operation::Delete, row)]);
            route.packer.pack_all(Visibility::Now, delete).map(|()| true)
        }
        TriggerEvent::Truncate => {
            gap("was truncated".into(), None);
            Ok(true)
        }
    };
    logged.or_else(|TooLarge| route.log.miss_large_row().map(|()| true))
}
