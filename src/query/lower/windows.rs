//! Lowers window functions. Each operator stores its rows, so the calls that sort alike share one, whatever their frames.

use super::lowering::{Lowering, Ties};
use super::row_order::RowOrder;
use crate::plan::{Col, Frame, NodeId, Op, Over, Window, WindowCall, WindowKind};
use crate::query::syntax::{IfSupported, Query, ScalarKind, WindowFunction, unsupported};

impl Lowering {
    pub fn windows(&mut self, mut node: NodeId, query: &Query) -> IfSupported<NodeId> {
        let columns = query.window_calls.iter().map(|function| self.plan.column(function.call.of.clone())).collect();
        self.scope().window_calls = columns;
        let mut windows = Vec::new();
        for index in 0..query.windows.len() {
            windows.push(self.window(&mut node, query, index)?);
        }
        let totals = take_totals(&mut windows);
        merge(&mut windows);
        self.order_ties(&mut node, query, &mut windows)?;

        // Rankings go last: a filter on a ranking can cut its partitions short only if no other window comes after it.
        windows.sort_by_key(|window| (window.calls.iter().any(is_ranking), window.calls.iter().all(is_ranking)));
        for window in totals.into_iter().chain(windows) {
            if !window.calls.is_empty() {
                node = self.plan.add(Op::Window(Window { input: node, ..window }));
            }
        }
        Ok(node)
    }

    /// Adds to `node` what the window with this index reads. The window itself is not in the plan yet.
    fn window(&mut self, node: &mut NodeId, query: &Query, index: usize) -> IfSupported<Window> {
        let clause = &query.windows[index];
        let mut keys = clause.partition.iter().chain(&clause.order);
        if keys.any(|key| matches!(query.targets[key.target].kind, ScalarKind::Set(_))) {
            return unsupported("a set-returning function in a window");
        }
        let over = self.over(node, query, &clause.partition, &clause.order)?;
        let mut calls = Vec::new();
        for (position, function) in query.window_calls.iter().enumerate() {
            if function.window == index {
                let column = self.scope().window_calls[position];
                calls.push(self.window_call(node, &over, function, column)?);
            }
        }
        Ok(Window { input: *node, over, ties: Vec::new(), calls })
    }

    fn window_call(
        &mut self,
        node: &mut NodeId,
        over: &Over,
        function: &WindowFunction,
        column: Col,
    ) -> IfSupported<WindowCall> {
        let follows_order = function.follows_order;
        if let Some(total) = &function.total
            && over.partition.iter().all(|&key| self.plan.type_of(key).can_be_compared())
        {
            let mut aggregate = self.aggregate(node, total, &[])?;
            aggregate.column = column;
            let call = aggregate.call.clone();
            let kind = WindowKind::Total(Box::new(aggregate));
            return Ok(WindowCall { column, call, frame: Frame::default(), kind, follows_order });
        }
        let frame = function.frame.try_map(|offset| self.expr(node, offset))?;
        if frame.offsets().any(|offset| offset.reads_row()) {
            return unsupported("a window frame whose offset is not a constant");
        }
        let call = self.expr(node, &function.call)?;
        let call = self.plan.without_clock(node, &call);
        Ok(WindowCall { column, call, frame, kind: function.kind.clone(), follows_order })
    }

    /// Gives the rows that tie in each window the order that they would have in PostgreSQL.
    fn order_ties(&mut self, node: &mut NodeId, query: &Query, windows: &mut [Window]) -> IfSupported<()> {
        let follows_order = |window: &Window| window.calls.iter().any(|call| call.follows_order);
        let following: Vec<&Over> =
            windows.iter().filter(|window| follows_order(window)).map(|window| &window.over).collect();
        if self.ties == Ties::Broken && share_a_sort(&following) {
            // Each window is computed on its own, and they must still agree on the order of rows that tie.
            let order = std::mem::take(&mut self.scope().order);
            self.scope().order = RowOrder { is_incidental: false, ..self.without_ties(node, &order) };
        }
        // Each window gets its rows in the order in which the one before left them.
        for &index in &query.window_sequence {
            if query.window_calls.iter().all(|call| call.window != index) {
                continue;
            }
            let window = &mut windows[index];
            if follows_order(window) {
                window.ties = self.scope().order.ties(&window.over.columns());
            }
            let mut sorted = self.sort_keys(node, query, &query.windows[index].partition)?;
            sorted.extend(self.sort_keys(node, query, &query.windows[index].order)?);
            self.scope().order = self.scope().order.incidentally_sorted_by(&sorted);
        }
        Ok(())
    }
}

fn is_ranking(call: &WindowCall) -> bool {
    call.as_ranking().is_some()
}

/// Moves the aggregates of whole partitions into windows of their own, one for each way of partitioning.
fn take_totals(windows: &mut [Window]) -> Vec<Window> {
    let mut totals = Vec::new();
    for window in windows {
        let calls = window.calls.extract_if(.., |call| matches!(call.kind, WindowKind::Total(_))).collect();
        let over = Over { partition: window.over.partition.clone(), order: Vec::new() };
        totals.push(Window { input: window.input, over, ties: Vec::new(), calls });
    }
    merge(&mut totals);
    totals
}

/// Moves each window's calls to the first window that can have them.
fn merge(windows: &mut [Window]) {
    for index in 0..windows.len() {
        if let Some(first) = windows[..index].iter().position(|earlier| can_merge(earlier, &windows[index])) {
            let calls = std::mem::take(&mut windows[index].calls);
            windows[first].calls.extend(calls);
        }
    }
}

/// Rankings stay apart from the calls that would keep a filter from cutting their partitions short.
fn can_merge(one: &Window, other: &Window) -> bool {
    let only_ranks = |window: &Window| window.calls.iter().all(is_ranking);
    let reads_to_the_end = |window: &Window| window.calls.iter().any(|call| call.steps_ahead().is_none());
    let would_hinder = (only_ranks(one) && reads_to_the_end(other)) || (only_ranks(other) && reads_to_the_end(one));
    one.over == other.over && !one.calls.is_empty() && !would_hinder
}

/// Whether PostgreSQL could compute two of the windows from one sort.
fn share_a_sort(windows: &[&Over]) -> bool {
    for (index, one) in windows.iter().enumerate() {
        if windows[..index].iter().any(|other| sort_serves(one, other) || sort_serves(other, one)) {
            return true;
        }
    }
    false
}

/// Whether rows that are sorted for one window are in order for the other too.
fn sort_serves(sorted: &Over, other: &Over) -> bool {
    if other.order.is_empty() {
        other.partition.iter().all(|column| sorted.partition.contains(column))
    } else {
        sorted.partition == other.partition && sorted.order.starts_with(&other.order)
    }
}
