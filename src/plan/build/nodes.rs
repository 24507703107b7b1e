//! Adds maps, joins and other plain nodes to a plan.

use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};
use crate::sql::Type;

impl Plan {
    /// Adds a node with every column of its operator.
    pub fn add(&mut self, op: Op) -> NodeId {
        let columns = self.available(&op);
        self.push(Node { op, columns })
    }

    pub fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Notes that the node has several readers, so that nothing changes it for one of them.
    pub fn share(&mut self, id: NodeId) {
        self.shared.insert(id);
    }

    /// The input with these columns added.
    pub fn map(&mut self, input: NodeId, computed: Vec<(Col, Expr)>) -> NodeId {
        if computed.is_empty() { input } else { self.add(Op::Map { input, computed }) }
    }

    /// A node with exactly these columns, each computed from the input.
    pub fn project(&mut self, input: NodeId, mut outputs: Vec<(Col, Expr)>) -> NodeId {
        let columns = outputs.iter().map(|(column, _)| *column).collect();
        outputs.retain(|(column, value)| value.as_column() != Some(*column));
        self.push(Node { op: Op::Map { input, computed: outputs }, columns })
    }

    /// The node with exactly these of its columns.
    pub fn keep(&mut self, id: NodeId, columns: Vec<Col>) -> NodeId {
        if self[id].columns == columns {
            return id;
        }
        self.push(Node { op: Op::Map { input: id, computed: Vec::new() }, columns })
    }

    /// A node with these columns under new numbers, so that it can be joined to the input. Gives the new numbers too.
    pub fn rename(&mut self, input: NodeId, columns: &[Col]) -> (NodeId, Vec<Col>) {
        let mut copies = Vec::new();
        let mut outputs = Vec::new();
        for &column in columns {
            let copy = self.column(self.type_of(column).clone());
            copies.push(copy);
            outputs.push((copy, column.into()));
        }
        (self.project(input, outputs), copies)
    }

    /// A column of `input` that holds `value`. If there is none yet, `input` is replaced by a node that adds it.
    pub fn compute(&mut self, input: &mut NodeId, value: Expr, of: &Type) -> Col {
        let mut columns = self[*input].columns.clone();
        if let Some(column) = value.as_column()
            && columns.contains(&column)
        {
            return column;
        }
        let (below, mut computed) = self.map_to_extend(*input, &value);
        if let Some((column, _)) = computed.iter().find(|(column, known)| *known == value && columns.contains(column)) {
            return *column;
        }
        let column = self.column(of.clone());
        computed.push((column, value));
        columns.push(column);
        *input = self.push(Node { op: Op::Map { input: below, computed }, columns });
        column
    }

    /// The input and the computed columns of the map that `value` can be added to. That is the node itself if the
    /// value needs nothing that the node computes, and otherwise an empty map above the node.
    fn map_to_extend(&self, id: NodeId, value: &Expr) -> (NodeId, Vec<(Col, Expr)>) {
        let read = value.columns();
        if let Op::Map { input, computed } = &self[id].op
            && !computed.is_empty()
            && !self.is_shared(id)
            && value.reads_only(&self[*input].columns)
            && computed.iter().all(|(column, _)| !read.contains(column))
        {
            return (*input, computed.clone());
        }
        (id, Vec::new())
    }

    /// Joins two nodes, neither of which may read the other's columns. [`Self::apply`] joins any two.
    pub fn join(&mut self, mut left: NodeId, right: NodeId, kind: JoinKind, mut on: Vec<Expr>) -> NodeId {
        on.retain(|condition| !condition.is_true());
        if kind == JoinKind::Inner {
            let product = self.product(left, right);
            return self.filter(product, on);
        }
        let mut right = self.filter_own(right, &mut on);
        self.move_clock_into_sides(&mut left, &mut right, &mut on);
        if on.iter().any(Expr::reads_clock) {
            // A join cannot follow the clock, so the conditions become a filter inside a correlated input.
            let right = self.filter(right, on);
            return self.apply_per_binding(left, right, kind, Vec::new());
        }
        if kind != JoinKind::Left {
            right = self.distinct_flags(right, &on);
        }
        self.add(Op::Join(Join { left, right, kind, on }))
    }

    fn product(&mut self, left: NodeId, right: NodeId) -> NodeId {
        match (&self[left].op, &self[right].op) {
            (Op::Unit, _) => right,
            (_, Op::Unit) => left,
            _ => self.add(Op::Join(Join { left, right, kind: JoinKind::Inner, on: Vec::new() })),
        }
    }

    /// Reduces the right side of a semi, anti or mark join to its distinct booleans, if the conditions read no other
    /// column of it. Most changed right rows would match every left row, but the distinct booleans hardly ever change.
    fn distinct_flags(&mut self, mut right: NodeId, on: &[Expr]) -> NodeId {
        let mut keys = self[right].columns.clone();
        keys.retain(|&column| on.iter().any(|condition| condition.reads_any(&[column])));
        if keys.iter().any(|&key| *self.type_of(key) != Type::boolean()) {
            return right;
        }
        if keys.is_empty() {
            // A group without keys would have a row even where its input has none.
            keys.push(self.compute(&mut right, Expr::boolean(true), &Type::boolean()));
        }
        self.add(Op::Group { input: right, keys, aggregates: Vec::new() })
    }
}
