//! Chooses between an incremental and a full refresh.

use super::ready::ReadyTable;
use crate::capture::Backlog;
use crate::catalog::readers;
use crate::options::RefreshMode;
use crate::pg::relation::Relation;
use crate::physical::Program;

/// Fewer changes than this are never worth a recompute.
const FEW_CHANGES: u64 = 10_000;

/// Why the pending changes cannot, or should not, be applied. `None` also if there is nothing to do.
pub fn reason_for_full(ready: &ReadyTable, backlog: &Backlog) -> Option<String> {
    let info = &ready.compiled.info;
    let stores_behind = ready.definition.progress.stores_behind;
    if !ready.is_filled() {
        return Some("it has never been filled".into());
    }
    if ready.compiled.sharded().is_some() && ready.copy_changes.is_none() {
        return Some("its shards have not been pulled".into());
    }
    let is_captured = info.is_captured || (ready.copy_changes.is_some() && !stores_behind);
    let can_follow_clock = !info.reads_clock || (info.full_reason.is_none() && !stores_behind);
    if ready.reinstalled.is_none() && is_captured && can_follow_clock && backlog.is_empty() {
        return None;
    }
    if let Some(reason) = info.full_reason.as_ref().or(ready.reinstalled.as_ref()).or(backlog.gap.as_ref()) {
        return Some(reason.clone());
    }
    if stores_behind {
        return Some("the last refresh could not update its stores".into());
    }
    let is_recomputing_cheaper = ready.definition.requested_mode == RefreshMode::Auto
        && backlog.changes > FEW_CHANGES
        && backlog.changes as f64 > cost_of_recomputing(ready);
    if is_recomputing_cheaper {
        return Some(format!("recomputing is cheaper than applying {} changes", backlog.changes));
    }
    None
}

/// The cost, as a number of changes. Applying one change takes about as long as reading four source rows, or comparing
/// one stored row.
fn cost_of_recomputing(ready: &ReadyTable) -> f64 {
    let state_tables = ready.compiled.program.iter().flat_map(Program::state_tables);
    let relations = state_tables.filter_map(|state| Relation::find(&state.table));
    let stored_rows: f64 = relations.map(Relation::estimated_rows).sum();
    let copies = ready.copy_changes.iter().flat_map(|all| all.keys());
    let copied_rows: f64 = copies.map(|&copy| Relation::new(copy).estimated_rows()).sum();
    (readers::source_rows(&ready.subscriptions) + copied_rows) / 4.0 + stored_rows
}
