//! Adding nodes to a plan.

use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::Type;

impl Plan {
    /// A node with every column of its operator.
    pub fn add(&mut self, op: Op) -> NodeId {
        let columns = self.available(&op);
        self.push(Node { op, columns })
    }

    pub fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn share(&mut self, id: NodeId) {
        self.shared.insert(id);
    }

    pub fn map(&mut self, input: NodeId, computed: Vec<(Col, Expr)>) -> NodeId {
        if computed.is_empty() { input } else { self.add(Op::Map { input, computed }) }
    }

    /// Exactly these columns.
    pub fn project(&mut self, input: NodeId, outputs: Vec<(Col, Expr)>) -> NodeId {
        let columns = outputs.iter().map(|(column, _)| *column).collect();
        let computed = outputs.into_iter().filter(|(column, value)| value.as_column() != Some(*column)).collect();
        self.push(Node { op: Op::Map { input, computed }, columns })
    }

    /// Exactly these columns, under new numbers, so that the result can be joined to the input.
    pub fn rename(&mut self, input: NodeId, columns: &[Col]) -> (NodeId, Vec<Col>) {
        let fresh: Vec<Col> = columns.iter().map(|&column| self.column(self.type_of(column).clone())).collect();
        (self.project(input, fresh.iter().copied().zip(columns.iter().map(Expr::from)).collect()), fresh)
    }

    /// The column of `input` that holds `value`, which is added to it unless it is a plain column.
    pub fn compute(&mut self, input: &mut NodeId, value: Expr, of: &Type) -> Col {
        if let Some(column) = value.as_column().filter(|column| self[*input].columns.contains(column)) {
            return column;
        }
        let mut computed = Vec::new();
        if let Op::Map { input: inner, computed: earlier } = &self[*input].op
            && !self.shared.contains(input)
            && value.reads_only(&self[*inner].columns)
            && earlier.iter().all(|(column, _)| !value.columns().contains(column))
        {
            if let Some((column, _)) =
                earlier.iter().find(|(it, known)| *known == value && self[*input].columns.contains(it))
            {
                return *column;
            }
            computed = earlier.clone();
        }
        let below = if computed.is_empty() { *input } else { self[*input].op.inputs()[0] };
        let column = self.column(of.clone());
        computed.push((column, value));
        let columns = [&self[*input].columns[..], &[column]].concat();
        *input = self.push(Node { op: Op::Map { input: below, computed }, columns });
        column
    }

    /// The node with exactly these of its columns.
    pub fn keep(&mut self, id: NodeId, columns: Vec<Col>) -> NodeId {
        if self[id].columns == columns {
            id
        } else {
            self.push(Node { op: Op::Map { input: id, computed: Vec::new() }, columns })
        }
    }

    /// Neither side may read the other's columns: see [`Self::apply`].
    pub fn join(&mut self, left: NodeId, mut right: NodeId, kind: JoinKind, mut on: Vec<Expr>) -> NodeId {
        on.retain(|condition| !condition.is_true());
        if kind == JoinKind::Inner {
            let product = match (&self[left].op, &self[right].op) {
                (Op::Unit, _) => right,
                (_, Op::Unit) => left,
                _ => self.add(Op::Join(Join { left, right, kind, on: Vec::new() })),
            };
            return self.filter(product, on);
        }
        right = self.filter_own(right, &mut on);
        if on.iter().any(Expr::reads_clock) {
            // Only a filter follows the clock, so the condition becomes one, inside a correlated input.
            let right = self.filter(right, on);
            return self.apply_per_binding(left, right, kind, Vec::new());
        }
        if kind != JoinKind::Left {
            right = self.without_repeats(right, &on);
        }
        self.add(Op::Join(Join { left, right, kind, on }))
    }

    /// If a match depends on no more than some flags of the right row, every left row matches most changes.
    /// The distinct flags hardly ever change.
    fn without_repeats(&mut self, mut right: NodeId, on: &[Expr]) -> NodeId {
        let mut keys: Vec<Col> = self[right]
            .columns
            .iter()
            .copied()
            .filter(|it| on.iter().any(|condition| condition.reads_any(&[*it])))
            .collect();
        if keys.iter().any(|&key| *self.type_of(key) != Type::boolean()) {
            return right;
        }
        if keys.is_empty() {
            keys.push(self.compute(&mut right, Expr::boolean(true), &Type::boolean()));
        }
        self.add(Op::Group { input: right, keys, aggregates: Vec::new() })
    }
}
