//! Adding a filter. Each condition sinks as far as it means the same, so that fewer rows are joined and stored.

use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};

impl Plan {
    pub fn filter(&mut self, input: NodeId, mut conditions: Vec<Expr>) -> NodeId {
        let input = self.sink(input, &mut conditions);
        if conditions.is_empty() { input } else { self.add(Op::Filter { input, conditions }) }
    }

    /// The node with those of the conditions applied that can go into or below it. The others are left.
    fn sink(&mut self, id: NodeId, conditions: &mut Vec<Expr>) -> NodeId {
        if conditions.is_empty() || self.shared.contains(&id) {
            return id;
        }
        let (Node { mut op, columns }, count) = (self[id].clone(), conditions.len());
        match &mut op {
            Op::Filter { input, conditions: own } => {
                *input = self.sink(*input, conditions);
                own.append(conditions);
            }
            Op::Join(join) => self.sink_into_join(join, conditions),
            Op::Map { input, computed } => {
                // Only renamed columns are put in: expressions could double in size at each level.
                let is_opaque =
                    |column: &Col| computed.iter().any(|(it, value)| it == column && value.as_column().is_none());
                let passed = conditions.extract_if(.., |condition| !condition.columns().iter().any(is_opaque));
                *input = self.filter(*input, passed.map(|condition| condition.inline(computed)).collect());
            }
            _ => {
                let passed = self.passed_columns(&op, &columns);
                let below: Vec<Expr> =
                    conditions.extract_if(.., |it| !passed.is_empty() && it.reads_only(&passed)).collect();
                op = op.with_inputs(|input| self.filter(input, below.clone()));
            }
        }
        if conditions.len() < count { self.push(Node { op, columns }) } else { id }
    }

    /// The columns on which a condition means the same in the operator's inputs.
    fn passed_columns(&self, op: &Op, columns: &[Col]) -> Vec<Col> {
        match op {
            Op::Union { .. } => columns.to_vec(),
            Op::Expand { input, .. } => self[*input].columns.clone(),
            _ => op
                .partition()
                .unwrap_or_default()
                .iter()
                .copied()
                .filter(|&key| self.type_of(key).equal_is_identical)
                .collect(),
        }
    }

    fn sink_into_join(&mut self, join: &mut Join, conditions: &mut Vec<Expr>) {
        if join.kind == JoinKind::Left && conditions.iter().any(|it| it.rejects_null_in(&self[join.right].columns)) {
            join.kind = JoinKind::Inner;
        }
        join.left = self.filter_own(join.left, conditions);
        if join.kind == JoinKind::Inner {
            join.right = self.filter_own(join.right, conditions);
            join.on.extend(conditions.extract_if(.., |condition| !condition.reads_clock()));
        }
    }

    /// Applies, and takes from the list, the conditions that read only this node.
    pub(super) fn filter_own(&mut self, id: NodeId, conditions: &mut Vec<Expr>) -> NodeId {
        let own = conditions.extract_if(.., |it| it.reads_only(&self[id].columns)).collect();
        self.filter(id, own)
    }
}
