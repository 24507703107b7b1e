//! Decides whether a window is refreshed from the rows around a change, or from whole partitions.
//! `docs/design/windows.md` explains the terms.

use super::search::{Search, Within};
use crate::plan::properties::width::MOST_SELECTED_COLUMNS;
use crate::plan::{
    Expr, Frame, FrameBound, FrameUnit, NodeId, Op, Plan, Reach, Side, SortKey, Window, WindowCall, WindowKind,
};
use crate::sql::sql;
use std::ops::Range;

/// A search has branches for each sort key, and for each combination of NULLs in the keys. So it uses only this many.
const MOST_SEARCH_KEYS: usize = 4;

/// So few rows are computed again faster than they are searched.
const SMALL_PARTITION: i64 = 100;

/// The most rows that are read at first on one side of a change. Many changes close together would each read a wide
/// frame. So they begin with little, and the segment that they form then grows as one.
const LONGEST_FIRST_STEP: i64 = 16;

/// A window that is computed again only around its changed rows.
#[derive(Clone, Debug)]
pub struct OrderedWindow {
    pub window: Window,
    /// The search in the window's own state table.
    pub search: Search,
    /// The order of the points within a partition.
    pub keys: Vec<SortKey>,
    /// Frames over points that together hold all the rows that a call reads itself.
    pub spans: Vec<Frame>,
    /// The calls that go on from the result of another row, each with the side that this row is on.
    pub carried: Vec<(WindowCall, Side)>,
    /// Whether margins need one more point. The last point within a range may have no other in its own frame.
    pub has_wide_margins: bool,
    /// The side that no call reads, if the first search there finds all the rows that read a change. It needs no margin.
    pub unread_side: Option<Side>,
    /// How many rows on one side of a change are likely to be enough for the spans.
    rows_for_spans: i64,
}

impl OrderedWindow {
    /// `None` if the node is no window, or one that is refreshed by whole partitions.
    pub(super) fn choose(plan: &Plan, id: NodeId) -> Option<Self> {
        let Op::Window(window) = &plan[id].op else { return None };
        let reaches = window.reaches()?;
        let keys = search_keys(plan, window, &reaches);
        let mut carried = Vec::new();
        for (call, reach) in window.calls.iter().zip(&reaches) {
            if let Some(side) = reach.carried_from {
                carried.push((call.clone(), side));
            }
        }
        // A carried call needs two more columns while it is computed.
        let width = plan.available(&plan[id].op).len() + 2 * carried.len();
        let can_be_searched = window.over.partition.iter().all(|&key| plan.type_of(key).can_be_compared());
        if !can_be_searched || keys.is_empty() || has_small_partitions(plan, window) || width > MOST_SELECTED_COLUMNS {
            return None;
        }

        let (spans, rows_for_spans) = spans(&reaches);
        let has_wide_margins = carried.iter().any(|(call, _)| is_fold_over_a_range(call));
        let search = Search { node: id, equal: window.over.partition.clone(), within: Within::First(keys.clone()) };
        let unread_side = unread_side(window);
        let window = window.clone();
        Some(Self { window, search, keys, spans, carried, has_wide_margins, unread_side, rows_for_spans })
    }

    pub fn carried_from(&self, side: Side) -> Vec<&WindowCall> {
        self.carried.iter().filter(|(_, from)| *from == side).map(|(call, _)| call).collect()
    }

    /// How many rows are read at first on this side of a change. A carried value may change far from it.
    pub fn first_step(&self, side: Side) -> i64 {
        if self.unread_side == Some(side) {
            return self.rows_for_spans - 1;
        }
        if self.carried_from(side.opposite()).is_empty() { self.rows_for_spans } else { LONGEST_FIRST_STEP }
    }

    /// Whether any call reads other rows itself.
    pub fn reads_neighbours(&self) -> bool {
        self.rows_for_spans > 1
    }
}

/// The first sort keys that can be searched by. Ties count too, unless peers have to stay together.
fn search_keys(plan: &Plan, window: &Window, reaches: &[Reach]) -> Vec<SortKey> {
    let mut order = window.over.order.clone();
    if !reaches.iter().any(|reach| reach.reads_peers) {
        order.extend(window.ties.iter().cloned());
    }
    let mut keys: Vec<SortKey> = Vec::new();
    for key in order {
        if window.over.partition.contains(&key.column) || keys.iter().any(|known| known.column == key.column) {
            continue;
        }
        let is_searchable = key.direction().is_some() && plan.type_of(key.column).has_builtin_equality();
        if !is_searchable || keys.len() == MOST_SEARCH_KEYS {
            break;
        }
        keys.push(key);
    }
    keys
}

/// `lead(x, 2)` reads nothing before its row, and only the two rows before a change read that change.
fn unread_side(window: &Window) -> Option<Side> {
    let all_read_neighbours_at = |distances: Range<i64>| {
        let is_within = |call: &WindowCall| matches!(call.kind, WindowKind::Neighbour(far) if distances.contains(&far));
        window.calls.iter().all(is_within)
    };
    if all_read_neighbours_at(1..LONGEST_FIRST_STEP) {
        return Some(Side::Before);
    }
    all_read_neighbours_at(1 - LONGEST_FIRST_STEP..0).then_some(Side::After)
}

fn has_small_partitions(plan: &Plan, window: &Window) -> bool {
    let Op::TopK(top) = &plan[window.input].op else { return false };
    top.count <= SMALL_PARTITION && top.over.partition == window.over.partition
}

fn is_fold_over_a_range(call: &WindowCall) -> bool {
    let is_range = matches!(call.frame.unit, FrameUnit::Range | FrameUnit::TimeRange);
    matches!(call.kind, WindowKind::Fold(_)) && is_range && call.frame.offsets().next().is_some()
}

/// The spans, and how many rows are likely to be enough for them. All constant numbers of rows share one span.
fn spans(reaches: &[Reach]) -> (Vec<Frame>, i64) {
    let mut spans = Vec::new();
    let mut before = 0;
    let mut after = 0;
    for reach in reaches {
        if let (Some(steps_before), Some(steps_after)) = (reach.steps(Side::Before), reach.steps(Side::After)) {
            before = before.max(steps_before);
            after = after.max(steps_after);
            continue;
        }
        let span = over_points(&reach.near);
        if !spans.contains(&span) {
            spans.push(span);
        }
    }
    // The rows that read a changed row must have their own neighbours, and the segment's end comes after those.
    let mut rows = before.saturating_add(after).saturating_add(1).min(LONGEST_FIRST_STEP);
    if !spans.is_empty() {
        rows = LONGEST_FIRST_STEP;
    }
    let start = FrameBound::Preceding(Expr::integer(before));
    let end = FrameBound::Following(Expr::integer(after));
    spans.push(Frame::between(FrameUnit::Rows, start, end));
    (spans, rows)
}

/// A frame over points that holds all the rows of this frame. A point has at least one row, or one group of peers.
fn over_points(near: &Frame) -> Frame {
    match near.unit {
        FrameUnit::Rows | FrameUnit::Groups => Frame { unit: FrameUnit::Rows, ..near.clone() },
        FrameUnit::Range => near.clone(),
        FrameUnit::TimeRange => with_slack(near),
    }
}

/// A month before 31 March at 1:00 is earlier than a month before 30 March at 23:00. PostgreSQL never moves a frame
/// back, so the frame then depends on the rows just before. An eighth more covers that, and a change of daylight time.
fn with_slack(near: &Frame) -> Frame {
    let mut widened = near.clone();
    let mut back = Vec::new();
    if let FrameBound::Preceding(offset) = &near.start {
        back.push(Expr::new(sql!("($1 * 1.125)"), [offset.clone()]));
    }
    if let FrameBound::Following(offset) = &near.end {
        back.push(Expr::new(sql!("($1 * 0.125)"), [offset.clone()]));
        widened.end = FrameBound::Following(Expr::new(sql!("($1 * 1.125)"), [offset.clone()]));
    }
    if let Some(offset) = back.into_iter().reduce(|first, second| Expr::new(sql!("($1 + $2)"), [first, second])) {
        widened.start = FrameBound::Preceding(offset);
    }
    widened
}
