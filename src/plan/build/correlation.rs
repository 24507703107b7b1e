//! Joins to an input that reads columns of the outer rows, as subqueries and `LATERAL` do.
//!
//! Such an input is made independent in one of two ways. Its conditions on the outer row are hoisted into
//! the join where that keeps its meaning. Otherwise it is computed for each distinct binding of the outer
//! columns, which works for any input (Neumann and Kemper, "Unnesting Arbitrary Queries").

use crate::plan::{Aggregate, AggregateFunction, Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::{Type, sql};
use std::collections::BTreeSet;

impl Plan {
    /// The columns that a node reads and no node below it has.
    pub fn free(&self, top: NodeId) -> BTreeSet<Col> {
        self.below(top).into_iter().flat_map(|id| self.free_in(&self[id].op)).collect()
    }

    fn free_in(&self, op: &Op) -> BTreeSet<Col> {
        let mut read = op.reads();
        read.retain(|column| op.inputs().iter().all(|&input| !self[input].columns.contains(column)));
        if let Op::Expand { added, .. } = op {
            read.retain(|column| !added.contains(column));
        }
        read
    }

    pub(super) fn depends_on(&self, id: NodeId, outer: &[Col]) -> bool {
        !outer.is_empty() && self.free(id).iter().any(|column| outer.contains(column))
    }

    /// Whether the node always has exactly one row.
    pub fn has_one_row(&self, id: NodeId) -> bool {
        match &self[id].op {
            Op::Map { input, .. } => self.has_one_row(*input),
            Op::Group { keys, .. } => keys.is_empty(),
            Op::Join(join) => {
                join.kind == JoinKind::Inner
                    && join.on.is_empty()
                    && self.has_one_row(join.left)
                    && self.has_one_row(join.right)
            }
            op => *op == Op::Unit,
        }
    }

    /// Joins each row of `outer` to the rows that `inner` has for it.
    pub fn apply(&mut self, outer: NodeId, inner: NodeId, mut kind: JoinKind, mut on: Vec<Expr>) -> NodeId {
        let available = self[outer].columns.clone();
        if !self.depends_on(inner, &available) {
            return self.join(outer, inner, kind, on);
        }
        let always_matches = kind == JoinKind::Left && on.iter().all(Expr::is_true);
        if (always_matches || kind == JoinKind::Semi) && self.has_one_row(inner) {
            kind = JoinKind::Inner;
        }
        if let Some(node) = self.apply_rowwise(outer, inner, kind, &mut on) {
            return node;
        }
        match self.hoist(inner, &available) {
            Some((right, hoisted)) => self.join(outer, right, kind, [on, hoisted].concat()),
            None => self.apply_per_binding(outer, inner, kind, on),
        }
    }

    /// Moves the top operator of `inner` above the join, where it can see the outer row for itself.
    fn apply_rowwise(&mut self, outer: NodeId, inner: NodeId, kind: JoinKind, on: &mut Vec<Expr>) -> Option<NodeId> {
        let Node { op, columns } = self[inner].clone();
        let columns = [self[outer].columns.clone(), columns].concat();
        let node = match (op, kind) {
            _ if self.shared.contains(&inner) => return None,
            (Op::Filter { input, conditions }, JoinKind::Inner) => {
                let joined = self.apply(outer, input, kind, Vec::new());
                self.filter(joined, conditions)
            }
            (op @ (Op::Map { .. } | Op::Expand { .. }), JoinKind::Inner) => {
                let op = op.with_inputs(|input| self.apply(outer, input, kind, Vec::new()));
                self.add(op)
            }
            (Op::Group { keys, .. }, JoinKind::Inner) if keys.is_empty() => {
                let (grouped, hoisted) = self.hoist_keyed(inner, &self[outer].columns.clone())?;
                self.join_single_group(outer, grouped, hoisted)
            }
            (Op::Expand { input, item, added, optional: None }, JoinKind::Left)
                if self[input].op == Op::Unit && !on.iter().any(Expr::reads_clock) =>
            {
                self.add(Op::Expand { input: outer, item, added, optional: Some(std::mem::take(on)) })
            }
            (Op::Map { input, computed }, JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_))
                if !self.free_in(&self[inner].op).is_empty()
                    && !computed.iter().any(|(_, value)| value.reads_clock()) =>
            {
                return Some(self.apply(outer, input, kind, on.iter().map(|it| it.inline(&computed)).collect()));
            }
            _ => return None,
        };
        let node = self.keep(node, columns);
        Some(self.filter(node, std::mem::take(on)))
    }

    /// A node that does not read `outer`, and the conditions that make it the given one again.
    fn hoist(&mut self, id: NodeId, outer: &[Col]) -> Option<(NodeId, Vec<Expr>)> {
        if !self.depends_on(id, outer) {
            return Some((id, Vec::new()));
        }
        let Node { mut op, mut columns } = self[id].clone();
        let mut hoisted = Vec::new();
        match &mut op {
            _ if self.shared.contains(&id) => return None,
            Op::Group { keys, .. } if keys.is_empty() => return None,
            Op::Group { .. } | Op::Window(_) | Op::TopK(_) => return self.hoist_keyed(id, outer),
            Op::Filter { conditions, .. } | Op::Join(Join { kind: JoinKind::Inner, on: conditions, .. }) => {
                hoisted.extend(conditions.extract_if(.., |it| it.reads_any(outer)));
            }
            Op::Join(join) if self.depends_on(join.right, outer) => return None,
            Op::Union { .. } | Op::Arrange { .. } | Op::Accumulate(_) => return None,
            _ => {}
        }
        if op.reads().iter().any(|column| outer.contains(column)) || hoisted.iter().any(Expr::reads_clock) {
            return None;
        }
        let inputs = op.inputs().into_iter().map(|input| self.hoist(input, outer)).collect::<Option<Vec<_>>>()?;
        let mut inputs = inputs.into_iter();
        let op = op.with_inputs(|input| {
            let (node, conditions) = inputs.next().unwrap_or((input, Vec::new()));
            hoisted.extend(conditions);
            node
        });
        let needed: BTreeSet<Col> = hoisted.iter().flat_map(Expr::columns).collect();
        columns
            .extend(self.available(&op).into_iter().filter(|it| needed.contains(it) && !self[id].columns.contains(it)));
        let node = match op {
            Op::Filter { input, conditions } if conditions.is_empty() => self.keep(input, columns),
            op => self.push(Node { op, columns }),
        };
        Some((node, hoisted))
    }

    /// An equality with the outer row selects one whole partition, once its inner side is a key.
    fn hoist_keyed(&mut self, id: NodeId, outer: &[Col]) -> Option<(NodeId, Vec<Expr>)> {
        let Node { op, mut columns } = self[id].clone();
        if op.reads().iter().any(|column| outer.contains(column)) {
            return None;
        }
        let (mut input, mut conditions) = self.hoist(op.inputs()[0], outer)?;
        let (own, mut keys) = (self[input].columns.clone(), Vec::new());
        for condition in conditions.iter_mut().filter(|it| it.reads_any(&own)) {
            condition.as_equality()?;
            let Expr::Compare(comparison, sides) = condition else { return None };
            let side = (0..2).find(|&side| !sides[side].reads_any(outer) && !sides[1 - side].reads_any(&own))?;
            let key = self.compute(&mut input, sides[side].clone(), &comparison.types[side]);
            sides[side] = key.into();
            keys.push(key);
        }
        let op = op.with_inputs(|_| input).with_keys(&keys);
        columns.extend(
            keys.into_iter().collect::<BTreeSet<_>>().into_iter().filter(|key| !self[id].columns.contains(key)),
        );
        Some((self.push(Node { op, columns }), conditions))
    }

    /// Joins each outer row to its group, or to what the aggregates are over no rows.
    pub(super) fn join_single_group(&mut self, outer: NodeId, grouped: NodeId, on: Vec<Expr>) -> NodeId {
        let Op::Group { input, keys, mut aggregates } = self[grouped].op.clone() else {
            return self.join(outer, grouped, JoinKind::Left, on);
        };
        let rows = self.column(Type::bigint());
        let or_empty = |it: &Aggregate| match it.simple.as_ref().map(|simple| &simple.function) {
            Some(AggregateFunction::Count) => Some((it.column, Expr::new(sql!("coalesce($1, 0)"), [it.column]))),
            Some(_) => None,
            None => {
                let empty = it.call.replace(&|part| Some(self.type_of(part.as_column()?).null()));
                let value = Expr::new(
                    sql!("CASE WHEN $1 > 0 THEN $2 ELSE (SELECT $3 WHERE false) END"),
                    [rows.into(), it.column.into(), empty],
                );
                Some((it.column, value))
            }
        };
        let completed = aggregates.iter().filter_map(or_empty).collect();
        let columns = [&self[grouped].columns[..], &[rows]].concat();
        aggregates.push(Aggregate::count(rows, None));
        let grouped = self.push(Node { op: Op::Group { input, keys, aggregates }, columns });
        let joined = self.join(outer, grouped, JoinKind::Left, on);
        self.map(joined, completed)
    }
}
