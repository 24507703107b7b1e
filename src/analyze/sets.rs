//! Lowers set operations.

use super::lower::{Lowered, Lowering, Selected};
use crate::base::sql::sql;
use crate::plan::{Col, Expr, NodeId, Op};
use crate::syntax::{Query, SetOperation};

impl Lowering {
    pub fn set_operation(&mut self, query: &Query, operation: &SetOperation) -> Lowered<NodeId> {
        let selected = self.operand(query, operation)?;
        let mut first = operation;
        while let SetOperation::UnionAll { operands, .. } = first {
            first = &operands[0];
        }
        if let SetOperation::Item(item) = first {
            self.scope(0).columns.extend((1..).map(|number| (*item, number)).zip(selected.columns));
        }
        Ok(selected.node)
    }

    fn operand(&mut self, query: &Query, operation: &SetOperation) -> Lowered<Selected> {
        match operation {
            SetOperation::Item(index) => self.item(query, *index),
            SetOperation::UnionAll { operands, types } => {
                let columns: Vec<Col> = types.iter().map(|of| self.plan.column(of.clone())).collect();
                let mut inputs = Vec::new();
                for operand in operands {
                    let selected = self.operand(query, operand)?;
                    inputs.push(self.converted(selected, &columns));
                }
                Ok(Selected { node: self.plan.add(Op::Union { inputs }), columns })
            }
        }
    }

    /// An operand under the numbers and types of the operation's columns.
    fn converted(&mut self, operand: Selected, columns: &[Col]) -> NodeId {
        let value = |(&to, from): (&Col, Col)| {
            let wanted = self.plan.type_of(to);
            let same = wanted.declaration() == self.plan.type_of(from).declaration();
            (to, if same { from.into() } else { Expr::new(wanted.cast(&sql!("$1")), [from]) })
        };
        let outputs = columns.iter().zip(operand.columns).map(value).collect();
        self.plan.project(operand.node, outputs)
    }
}
