//! Computes a correlated input once for each distinct binding of the outer columns that it reads.
//!
//! A binding is known by the image of its values, so NULLs and types without equality need no care.

use crate::plan::{Aggregate, Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::Type;
use std::collections::HashMap;

struct Bindings {
    /// One row for each binding.
    node: NodeId,
    image: Col,
    bound: Vec<Col>,
    done: HashMap<NodeId, NodeId>,
}

impl Plan {
    pub(super) fn apply_per_binding(
        &mut self,
        mut outer: NodeId,
        inner: NodeId,
        kind: JoinKind,
        mut on: Vec<Expr>,
    ) -> NodeId {
        let bound: Vec<Col> = self.free(inner).into_iter().filter(|it| self[outer].columns.contains(it)).collect();
        let image = self.compute(&mut outer, Expr::image(&bound), &Type::image());
        let outer = self.add(Op::Arrange { input: outer });
        let aggregates = bound.iter().map(|&it| Aggregate::dependent(it, self.type_of(it))).collect();
        let node = self.add(Op::Group { input: outer, keys: vec![image], aggregates });
        self.share(node);
        let mut bindings = Bindings { node, image, bound, done: HashMap::new() };
        let (right, same, _) = self.bound_apart(inner, &mut bindings, false);
        on.push(same);
        self.join(outer, right, kind, on)
    }

    /// As [`Self::bound`], with the image under another number and the bound columns only if `with_values`.
    /// Gives the condition that the two images are equal, and the new one.
    fn bound_apart(&mut self, id: NodeId, bindings: &mut Bindings, with_values: bool) -> (NodeId, Expr, Col) {
        let (node, copy) = (self.bound(id, bindings), self.column(Type::image()));
        let columns = self[id].columns.iter().chain(bindings.bound.iter().filter(|_| with_values));
        let outputs = columns.map(|&it| (it, it.into())).chain([(copy, bindings.image.into())]).collect();
        (self.project(node, outputs), Expr::equal(bindings.image, copy, &Type::image()), copy)
    }

    /// The node's rows for every binding, each with the binding's image and columns.
    fn bound(&mut self, id: NodeId, bindings: &mut Bindings) -> NodeId {
        if let Some(&node) = bindings.done.get(&id) {
            return node;
        }
        let Node { op, columns } = self[id].clone();
        let node = match op {
            _ if !self.depends_on(id, &bindings.bound) => self.join(bindings.node, id, JoinKind::Inner, Vec::new()),
            Op::Filter { input, conditions } => {
                let input = self.bound(input, bindings);
                self.filter(input, conditions)
            }
            Op::Join(Join { left, mut right, kind, mut on }) => {
                if self.depends_on(right, &bindings.bound) {
                    let (apart, same, _) = self.bound_apart(right, bindings, false);
                    right = apart;
                    on.push(same);
                }
                let left = self.bound(left, bindings);
                self.join(left, right, kind, on)
            }
            // Groups have only the binding's image, so its columns are joined back on.
            Op::Group { input, keys, aggregates } => {
                let (input, same, copy) = self.bound_apart(input, bindings, true);
                let (is_single, keys) = (keys.is_empty(), [keys, vec![copy]].concat());
                let grouped = self.push(Node {
                    op: Op::Group { input, keys, aggregates },
                    columns: [&columns[..], &[copy]].concat(),
                });
                match is_single {
                    true => self.join_single_group(bindings.node, grouped, vec![same]),
                    false => self.join(bindings.node, grouped, JoinKind::Inner, vec![same]),
                }
            }
            op => {
                let op = op.with_inputs(|input| self.bound(input, bindings)).with_keys(&[bindings.image]);
                self.add(op)
            }
        };
        let node = self.keep(node, [&columns[..], &[bindings.image], &bindings.bound].concat());
        if self.shared.contains(&id) {
            self.share(node);
        }
        bindings.done.insert(id, node);
        node
    }
}
