//! Lowers windows, `DISTINCT` and `LIMIT`.

use super::row_order::RowOrder;
use super::select::{Lowered, Lowering};
use crate::plan::{Col, Expr, NodeId, Op, Over, Ranking, Reach, SortKey, TopK, Window, WindowCall};
use crate::query::syntax::{Distinct, Limit, Query, ScalarKind, SortBy, Unsupported};
use crate::sql::{Sql, Type, sql};

impl Lowering {
    /// Adds these targets to `node`, each once, and gives their columns.
    pub fn targets(&mut self, node: &mut NodeId, query: &Query, wanted: &[usize]) -> Lowered<Vec<Col>> {
        let mut missing: Vec<usize> =
            wanted.iter().copied().filter(|it| !self.scope(0).targets.contains_key(it)).collect();
        missing.sort();
        missing.dedup();
        let columns = self.columns(node, &missing.iter().map(|&it| query.targets[it].clone()).collect::<Vec<_>>())?;
        self.scope(0).targets.extend(missing.into_iter().zip(columns));
        Ok(wanted.iter().map(|it| self.scope(0).targets[it]).collect())
    }

    pub fn sort_keys(&mut self, node: &mut NodeId, query: &Query, clauses: &[SortBy]) -> Lowered<Vec<SortKey>> {
        let columns = self.targets(node, query, &clauses.iter().map(|by| by.target).collect::<Vec<_>>())?;
        let key = |(by, column): (&SortBy, Col)| SortKey {
            column,
            operator: by.operator.clone(),
            nulls_first: by.nulls_first,
        };
        Ok(clauses.iter().zip(columns).map(key).collect())
    }

    fn over(&mut self, node: &mut NodeId, query: &Query, partition: &[SortBy], order: &[SortBy]) -> Lowered<Over> {
        let mut partition = self.targets(node, query, &partition.iter().map(|by| by.target).collect::<Vec<_>>())?;
        partition.sort();
        partition.dedup();
        Ok(Over { order: self.sort_keys(node, query, order)?, partition })
    }

    pub fn windows(&mut self, mut node: NodeId, query: &Query) -> Lowered<NodeId> {
        let columns: Vec<Col> = query.window_calls.iter().map(|it| self.plan.column(it.call.of.clone())).collect();
        self.scope(0).window_calls = columns.clone();
        let mut windows = Vec::new();
        for (index, window) in query.windows.iter().enumerate() {
            let mut keys = window.partition.iter().chain(&window.order);
            if keys.any(|by| matches!(query.targets[by.target].kind, ScalarKind::Set(_))) {
                return Err(Unsupported::construct("a set-returning function in a window"));
            }
            let (over, frame) =
                (self.over(&mut node, query, &window.partition, &window.order)?, self.expr(&mut node, &window.frame)?);
            if !frame.columns().is_empty() {
                return Err(Unsupported::construct("a window frame whose offset is not a constant"));
            }
            let mut calls = Vec::new();
            for (call, &column) in query.window_calls.iter().zip(&columns).filter(|(call, _)| call.window == index) {
                calls.push(WindowCall { column, call: self.expr(&mut node, &call.call)?, reach: call.reach });
            }
            windows.push(Window { input: node, over, ties: Vec::new(), frame, calls });
        }
        let follows_order =
            |index: usize| query.window_calls.iter().any(|call| call.window == index && call.follows_order);
        let following: Vec<&Over> =
            (0..windows.len()).filter(|&index| follows_order(index)).map(|index| &windows[index].over).collect();
        if share_a_sort(&following) {
            // Each window is computed on its own, and they must still agree on the order of rows that tie.
            let order = std::mem::take(&mut self.scope(0).order);
            self.scope(0).order = RowOrder { is_incidental: false, ..self.without_ties(&mut node, &order) };
        }
        // Each window gets its rows in the order in which the one before left them.
        for &index in &query.window_sequence {
            let window = &mut windows[index];
            if window.calls.is_empty() {
                continue;
            }
            if follows_order(index) {
                let ties = self.scope(0).order.ties(&window.over.columns());
                break_ties(window, ties);
            }
            let mut sorted = self.sort_keys(&mut node, query, &query.windows[index].partition)?;
            sorted.extend(self.sort_keys(&mut node, query, &query.windows[index].order)?);
            self.scope(0).order = self.scope(0).order.incidentally_sorted_by(&sorted);
        }
        // A filter on a ranking can cut its partitions short only if no other window comes after it.
        windows.sort_by_key(|window| window.calls.iter().all(|call| matches!(call.reach, Reach::Ranking(_))));
        Ok(windows
            .into_iter()
            .filter(|it| !it.calls.is_empty())
            .fold(node, |input, window| self.plan.add(Op::Window(Window { input, ..window }))))
    }

    pub fn distinct(
        &mut self,
        mut input: NodeId,
        query: &Query,
        distinct: &Distinct,
        columns: &[Col],
    ) -> Lowered<NodeId> {
        Ok(match distinct {
            Distinct::Rows => {
                self.scope(0).order = self.scope(0).order.leading(columns);
                self.plan.add(Op::Group { input, keys: Vec::new(), aggregates: Vec::new() }.with_keys(columns))
            }
            Distinct::On(keys) => {
                let mut over = self.over(&mut input, query, keys, &query.order)?;
                let ties = self.scope(0).order.ties(&over.columns());
                over.order.extend(ties);
                let keys = self.sort_keys(&mut input, query, keys)?;
                self.scope(0).order = RowOrder { keys, is_incidental: true, is_total: true };
                self.plan.add(Op::TopK(TopK { input, over, ranking: Ranking::RowNumber, count: 1 }))
            }
        })
    }

    /// `ties` is the order of the rows that tie in `order`.
    pub fn limit(
        &mut self,
        mut node: NodeId,
        order: Vec<SortKey>,
        mut ties: Vec<SortKey>,
        limit: &Limit,
    ) -> Lowered<NodeId> {
        let mut over = Over { partition: Vec::new(), order };
        if !limit.with_ties {
            over.order.append(&mut ties);
        }
        let mut lower = |value: &Option<_>| value.as_ref().map(|it| self.expr(&mut node, it)).transpose();
        let (count, offset) = (lower(&limit.count)?, lower(&limit.offset)?.unwrap_or(Expr::integer(0)));
        let ranking = if limit.with_ties { Ranking::Rank } else { Ranking::RowNumber };
        // True, or PostgreSQL's own error for a negative value.
        let checked = |clause: Sql| sql!("(SELECT true {clause}) IS NOT FALSE", clause);
        let mut tests = Vec::new();
        match (count.as_ref().map(Expr::as_integer), offset.as_integer()) {
            (None, _) => {}
            (Some(Some(0)), _) => return Ok(self.plan.filter(node, vec![Expr::boolean(false)])),
            (Some(Some(count)), Some(offset)) => {
                node = self.plan.add(Op::TopK(TopK {
                    input: node,
                    over: over.clone(),
                    ranking,
                    count: count.saturating_add(offset),
                }));
            }
            _ => tests.push((
                ranking,
                sql!(
                    "(({valid} AND $1 <= $2 + coalesce($3, 0) AND $2 > 0) IS NOT FALSE)",
                    valid = checked(sql!("LIMIT $2"))
                ),
            )),
        }
        if offset.as_integer() != Some(0) {
            tests.push((
                Ranking::RowNumber,
                sql!("({valid} AND $1 > coalesce($3, 0))", valid = checked(sql!("OFFSET $3"))),
            ));
        }
        if tests.is_empty() {
            return Ok(node);
        }
        let (mut calls, mut conditions) = (Vec::new(), Vec::new());
        for (ranking, test) in tests {
            let column = self.plan.column(Type::bigint());
            calls.push(WindowCall { column, call: Expr::constant(ranking.call()), reach: Reach::Ranking(ranking) });
            conditions.push(Expr::new(test, [column.into(), count.clone().unwrap_or(offset.clone()), offset.clone()]));
        }
        let input =
            self.plan.add(Op::Window(Window { input: node, over, ties, frame: Expr::constant(Sql::default()), calls }));
        Ok(self.plan.filter(input, conditions))
    }
}

/// Whether PostgreSQL could compute two of the windows from one sort.
fn share_a_sort(windows: &[&Over]) -> bool {
    let serves = |sorted: &Over, other: &Over| {
        if other.order.is_empty() {
            other.partition.iter().all(|column| sorted.partition.contains(column))
        } else {
            sorted.partition == other.partition && sorted.order.starts_with(&other.order)
        }
    };
    let mut numbered = windows.iter().enumerate();
    numbered.any(|(index, one)| windows[..index].iter().any(|other| serves(one, other) || serves(other, one)))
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
