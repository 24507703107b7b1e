//! Adding nodes to a plan. A filter sinks as far as it can while it is added.

use super::{Col, Expr, Join, Node, NodeId, Op, Plan, Type};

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

    pub fn join(&mut self, left: NodeId, right: NodeId, conditions: Vec<Expr>) -> NodeId {
        let product = match (&self[left].op, &self[right].op) {
            (Op::Unit, _) => right,
            (_, Op::Unit) => left,
            _ => self.add(Op::Join(Join { left, right, on: Vec::new() })),
        };
        self.filter(product, conditions)
    }

    pub fn filter(&mut self, input: NodeId, conditions: Vec<Expr>) -> NodeId {
        if conditions.is_empty() {
            return input;
        }
        let Node { mut op, columns } = self[input].clone();
        let mut above = conditions;
        let count = above.len();
        if !self.shared.contains(&input) {
            self.sink(&mut op, &mut above);
        }
        let input = if above.len() < count { self.push(Node { op, columns }) } else { input };
        if above.is_empty() { input } else { self.add(Op::Filter { input, conditions: above }) }
    }

    /// Moves into the operator, or below it, each of the conditions that means the same there.
    fn sink(&mut self, op: &mut Op, conditions: &mut Vec<Expr>) {
        let passed = match op {
            Op::Filter { input, conditions: own } => {
                let Node { op: mut below, columns } = self[*input].clone();
                if !self.shared.contains(input) {
                    self.sink(&mut below, conditions);
                    *input = self.push(Node { op: below, columns });
                }
                return own.append(conditions);
            }
            Op::Union { inputs } => {
                inputs.iter_mut().for_each(|input| *input = self.filter(*input, conditions.clone()));
                return conditions.clear();
            }
            Op::Join(join) => {
                for side in [&mut join.left, &mut join.right] {
                    let own = conditions.extract_if(.., |it| it.reads_only(&self[*side].columns)).collect();
                    *side = self.filter(*side, own);
                }
                return join.on.append(conditions);
            }
            Op::Map { input, computed } => {
                // Only renamed columns are put in: expressions could double in size at each level.
                let opaque =
                    |column: &Col| computed.iter().any(|(it, value)| it == column && value.as_column().is_none());
                let free = conditions.extract_if(.., |condition| !condition.columns().iter().any(opaque));
                *input = self.filter(*input, free.map(|condition| condition.inline(computed)).collect());
                return;
            }
            Op::Expand { input, .. } => self[*input].columns.clone(),
            _ => op.partition().unwrap_or_default().iter().copied().filter(|&key| self.type_of(key).faithful).collect(),
        };
        if !passed.is_empty() {
            let below: Vec<Expr> = conditions.extract_if(.., |condition| condition.reads_only(&passed)).collect();
            *op = op.clone().with_inputs(|input| self.filter(input, below.clone()));
        }
    }
}
