//! Prepares the search that a window makes in its own state table.

use crate::physical::window::OrderedWindow;
use crate::plan::{NodeId, Op, Plan, SortKey};

/// Orders the rows that tie in a window by their key.
///
/// Tied rows may come in any order, and a refresh reads all the rows that it cannot tell apart. So under
/// `lag(price) OVER (ORDER BY day)`, one new sale would read all the sales of its day. With `id` as a further key, it
/// reads only its neighbours. The key need not really be unique, because the rows that still tie are read together.
pub fn add_key(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Window(mut window) = plan[id].op.clone() else { return None };
    if window.reaches()?.iter().any(|reach| reach.reads_peers) {
        return None;
    }
    let mut key = plan.key(window.input)?;
    let sorted = window.over.columns();
    key.retain(|column| !sorted.contains(column) && window.ties.iter().all(|tie| tie.column != *column));
    if key.is_empty() || !key.iter().all(|&column| plan.type_of(column).has_builtin_order()) {
        return None;
    }
    window.ties.extend(key.into_iter().map(SortKey::ascending));
    Some(plan.add(Op::Window(window)))
}

/// A node is searched by its own columns, so the window keeps those that only its search reads.
pub fn keep_searched_columns(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let searched = OrderedWindow::choose(plan, id)?.search.columns();
    if searched.iter().all(|column| plan[id].columns.contains(column)) {
        return None;
    }
    Some(plan.add(plan[id].op.clone()))
}
