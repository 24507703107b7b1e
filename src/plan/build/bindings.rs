//! Computes a correlated input once for each binding: each distinct value of the outer columns that it reads.
//!
//! This works for any input (Neumann and Kemper, "Unnesting Arbitrary Queries"). The bindings are joined in at the
//! bottom of the input, and every keyed operator above gets the binding as one more key. The result is then joined
//! to the outer rows by their binding.
//!
//! Take `(SELECT count(*) FROM orders WHERE amount > outer.credit)`, and outer rows with the credits 10, 10 and 50.
//! The bindings are 10 and 50. They are joined to `orders` on `amount > credit`, the pairs are counted by binding,
//! and both outer rows with 10 get the same count.
//!
//! A binding is known by the image of its values, so NULLs and types without equality need no care.

use crate::plan::{Aggregate, Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::Type;
use std::collections::HashMap;

struct Bindings {
    /// The node that has one row for each binding.
    node: NodeId,
    /// The outer columns that the input reads.
    columns: Vec<Col>,
    /// The column that holds the image of those.
    image: Col,
    /// For each node of the input that has been visited, the node that has its rows for every binding.
    visited: HashMap<NodeId, NodeId>,
}

/// A node's rows for every binding, with the image under a new number. Such a node can be joined to another that
/// has the image.
struct Joinable {
    node: NodeId,
    image: Col,
    /// The condition that the two images are equal.
    same_binding: Expr,
}

impl Plan {
    pub(super) fn apply_per_binding(
        &mut self,
        mut outer: NodeId,
        inner: NodeId,
        kind: JoinKind,
        mut on: Vec<Expr>,
    ) -> NodeId {
        let columns: Vec<Col> =
            self.free(inner).into_iter().filter(|free| self[outer].columns.contains(free)).collect();
        let image = self.compute(&mut outer, Expr::image(&columns), &Type::image());
        let outer = self.add(Op::Arrange { input: outer });
        let aggregates = columns.iter().map(|&column| Aggregate::dependent(column, self.type_of(column))).collect();
        let node = self.add(Op::Group { input: outer, keys: vec![image], aggregates });
        self.share(node);

        let mut bindings = Bindings { node, columns, image, visited: HashMap::new() };
        let right = self.joinable(inner, &mut bindings, &[]);
        on.push(right.same_binding);
        self.join(outer, right.node, kind, on)
    }

    /// Of the binding's own columns, the result has only those in `kept`.
    fn joinable(&mut self, id: NodeId, bindings: &mut Bindings, kept: &[Col]) -> Joinable {
        let rows = self.per_binding(id, bindings);
        let image = self.column(Type::image());
        let passed_on = self[id].columns.iter().chain(kept);
        let mut outputs: Vec<(Col, Expr)> = passed_on.map(|&column| (column, column.into())).collect();
        outputs.push((image, bindings.image.into()));
        let node = self.project(rows, outputs);
        Joinable { node, image, same_binding: Expr::equal(bindings.image, image, &Type::image()) }
    }

    /// The node's rows for every binding, each with the binding's image and columns.
    fn per_binding(&mut self, id: NodeId, bindings: &mut Bindings) -> NodeId {
        if let Some(&node) = bindings.visited.get(&id) {
            return node;
        }
        let node = if self.depends_on(id, &bindings.columns) {
            self.operator_per_binding(id, bindings)
        } else {
            self.join(bindings.node, id, JoinKind::Inner, Vec::new())
        };
        let columns = [&self[id].columns[..], &[bindings.image], &bindings.columns].concat();
        let node = self.keep(node, columns);
        if self.is_shared(id) {
            self.share(node);
        }
        bindings.visited.insert(id, node);
        node
    }

    /// The node's operator, over the rows that its inputs have for every binding.
    fn operator_per_binding(&mut self, id: NodeId, bindings: &mut Bindings) -> NodeId {
        let Node { op, mut columns } = self[id].clone();
        match op {
            Op::Filter { input, conditions } => {
                let input = self.per_binding(input, bindings);
                self.filter(input, conditions)
            }
            Op::Join(Join { left, mut right, kind, mut on }) => {
                if self.depends_on(right, &bindings.columns) {
                    let joinable = self.joinable(right, bindings, &[]);
                    right = joinable.node;
                    on.push(joinable.same_binding);
                }
                let left = self.per_binding(left, bindings);
                self.join(left, right, kind, on)
            }
            // The right side of an as-of join reads no outer column.
            Op::AsOf(mut as_of) => {
                as_of.left = self.per_binding(as_of.left, bindings);
                self.add(Op::AsOf(as_of))
            }
            // A group passes on only the binding's image, so the binding's columns are joined back on.
            Op::Group { input, mut keys, aggregates } => {
                let read_by_aggregates = bindings.columns.clone();
                let input = self.joinable(input, bindings, &read_by_aggregates);
                let has_one_row = keys.is_empty();
                keys.push(input.image);
                columns.push(input.image);
                let grouped = self.push(Node { op: Op::Group { input: input.node, keys, aggregates }, columns });
                if has_one_row {
                    self.join_single_group(bindings.node, grouped, vec![input.same_binding])
                } else {
                    self.join(bindings.node, grouped, JoinKind::Inner, vec![input.same_binding])
                }
            }
            op => {
                let op = op.with_inputs(|input| self.per_binding(input, bindings));
                self.add(op.with_keys(&[bindings.image]))
            }
        }
    }
}
