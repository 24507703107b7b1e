//! Adds a filter. Each condition sinks as far as it means the same, so that fewer rows are joined and stored.
//!
//! Over `orders JOIN customers`, the condition `amount > 0` ends just above the scan of `orders`, and
//! `customer = customers.id` ends among the conditions of the join.

use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op, Plan};

impl Plan {
    pub fn filter(&mut self, input: NodeId, mut conditions: Vec<Expr>) -> NodeId {
        let input = self.sink(input, &mut conditions);
        if conditions.is_empty() { input } else { self.add(Op::Filter { input, conditions }) }
    }

    /// Applies the conditions that read only this node, and takes them from the list.
    pub(super) fn filter_own(&mut self, id: NodeId, conditions: &mut Vec<Expr>) -> NodeId {
        let own = conditions.extract_if(.., |condition| condition.reads_only(&self[id].columns)).collect();
        self.filter(id, own)
    }

    /// Applies the conditions that can go into the node or below it, and takes them from the list.
    fn sink(&mut self, id: NodeId, conditions: &mut Vec<Expr>) -> NodeId {
        if conditions.is_empty() || self.is_shared(id) {
            return id;
        }
        let given = conditions.len();
        let mut node = self[id].clone();
        match &mut node.op {
            Op::Filter { input, conditions: own } => {
                *input = self.sink(*input, conditions);
                own.append(conditions);
            }
            Op::Join(join) => self.sink_into_join(join, conditions),
            Op::AsOf(as_of) => as_of.left = self.filter_own(as_of.left, conditions),
            Op::Map { input, computed } => *input = self.sink_below_map(*input, computed, conditions),
            _ => self.sink_into_inputs(&mut node, conditions),
        }
        if conditions.len() < given { self.push(node) } else { id }
    }

    fn sink_into_join(&mut self, join: &mut Join, conditions: &mut Vec<Expr>) {
        // A condition that removes the rows without a match makes a left join an inner one.
        let drops_unmatched = |condition: &Expr| condition.rejects_null_in(&self[join.right].columns);
        if join.kind == JoinKind::Left && conditions.iter().any(drops_unmatched) {
            join.kind = JoinKind::Inner;
        }
        join.left = self.filter_own(join.left, conditions);
        if join.kind == JoinKind::Inner {
            join.right = self.filter_own(join.right, conditions);
            for condition in conditions.iter_mut() {
                self.move_clock_out_of_equality(join, condition);
            }
            // A join cannot follow the clock, so a condition that still reads the clock stays above it.
            join.on.extend(conditions.extract_if(.., |condition| !condition.reads_clock()));
        }
    }

    /// A condition passes a map that only renames its columns. If the map's expressions were put into the condition
    /// too, it could double in size at each level.
    fn sink_below_map(&mut self, input: NodeId, computed: &[(Col, Expr)], conditions: &mut Vec<Expr>) -> NodeId {
        let expressions = computed.iter().filter(|(_, value)| value.as_column().is_none());
        let blocking: Vec<Col> = expressions.map(|(column, _)| *column).collect();
        let passing = conditions.extract_if(.., |condition| !condition.reads_any(&blocking));
        let renamed = passing.map(|condition| condition.inline(computed)).collect();
        self.filter(input, renamed)
    }

    fn sink_into_inputs(&mut self, node: &mut Node, conditions: &mut Vec<Expr>) {
        let passed = self.passed_columns(node);
        if passed.is_empty() {
            return;
        }
        let passing: Vec<Expr> = conditions.extract_if(.., |condition| condition.reads_only(&passed)).collect();
        for input in node.op.inputs_mut() {
            *input = self.filter(*input, passing.clone());
        }
    }

    /// The columns on which a condition means the same in the node's inputs.
    fn passed_columns(&self, node: &Node) -> Vec<Col> {
        match &node.op {
            Op::Union { .. } => node.columns.clone(),
            Op::Expand { input, .. } => self[*input].columns.clone(),
            op => {
                // A condition could tell `1.0` from `1.00`, and so keep only a part of their group.
                let mut keys = op.partition().unwrap_or_default().to_vec();
                keys.retain(|&key| self.type_of(key).equal_is_identical);
                keys
            }
        }
    }
}
