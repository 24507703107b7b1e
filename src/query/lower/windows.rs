//! Lowers window functions, to one operator for each window.

use super::lowering::Lowering;
use super::row_order::RowOrder;
use crate::plan::{Col, Expr, NodeId, Op, Over, Ranking, Reach, SortKey, Window, WindowCall};
use crate::query::syntax::{IfSupported, Query, ScalarKind, unsupported};
use crate::sql::Sql;

impl Lowering {
    pub fn windows(&mut self, mut node: NodeId, query: &Query) -> IfSupported<NodeId> {
        let columns = query.window_calls.iter().map(|function| self.plan.column(function.call.of.clone())).collect();
        self.scope().window_calls = columns;
        let mut windows = Vec::new();
        for index in 0..query.windows.len() {
            windows.push(self.window(&mut node, query, index)?);
        }
        self.order_ties(&mut node, query, &mut windows)?;

        // Rankings go last: a filter on a ranking can cut its partitions short only if no other window comes after it.
        windows.sort_by_key(|window| window.calls.iter().all(|call| matches!(call.reach, Reach::Ranking(_))));
        for window in windows {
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
        let frame = self.expr(node, &clause.frame)?;
        if !frame.columns().is_empty() {
            return unsupported("a window frame whose offset is not a constant");
        }
        let mut calls = Vec::new();
        for (position, function) in query.window_calls.iter().enumerate() {
            if function.window == index {
                let column = self.scope().window_calls[position];
                let call = self.expr(node, &function.call)?;
                calls.push(WindowCall { column, call: self.plan.without_clock(node, &call), reach: function.reach });
            }
        }
        Ok(Window { input: *node, over, ties: Vec::new(), frame, calls })
    }

    /// Gives the rows that tie in each window the order that they would have in PostgreSQL.
    fn order_ties(&mut self, node: &mut NodeId, query: &Query, windows: &mut [Window]) -> IfSupported<()> {
        let follows_order =
            |index: usize| query.window_calls.iter().any(|call| call.window == index && call.follows_order);
        let following: Vec<&Over> =
            (0..windows.len()).filter(|&index| follows_order(index)).map(|index| &windows[index].over).collect();
        if share_a_sort(&following) {
            // Each window is computed on its own, and they must still agree on the order of rows that tie.
            let order = std::mem::take(&mut self.scope().order);
            self.scope().order = RowOrder { is_incidental: false, ..self.without_ties(node, &order) };
        }
        // Each window gets its rows in the order in which the one before left them.
        for &index in &query.window_sequence {
            let window = &mut windows[index];
            if window.calls.is_empty() {
                continue;
            }
            if follows_order(index) {
                let ties = self.scope().order.ties(&window.over.columns());
                break_ties(window, ties);
            }
            let mut sorted = self.sort_keys(node, query, &query.windows[index].partition)?;
            sorted.extend(self.sort_keys(node, query, &query.windows[index].order)?);
            self.scope().order = self.scope().order.incidentally_sorted_by(&sorted);
        }
        Ok(())
    }
}

/// A call such as `row_number()`, whose result goes into this column.
pub fn ranking_call(column: Col, ranking: Ranking) -> WindowCall {
    WindowCall { column, call: Expr::constant(ranking.call()), reach: Reach::Ranking(ranking) }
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

/// Functions that only count rows have neither peers nor a frame, so for them the ties are just more keys.
fn break_ties(window: &mut Window, ties: Vec<SortKey>) {
    let counts_rows =
        |call: &WindowCall| matches!(call.reach, Reach::Ranking(Ranking::RowNumber) | Reach::Neighbours(_));
    if !ties.is_empty() && window.calls.iter().all(counts_rows) {
        window.over.order.extend(ties);
        window.frame = Expr::constant(Sql::default());
    } else {
        window.ties = ties;
    }
}
