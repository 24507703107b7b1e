//! Lowers set operations to `UNION ALL` under a count of each distinct row.

use super::select::{Lowered, Lowering, Selected};
use crate::plan::{Aggregate, Col, Expr, NodeId, Op};
use crate::query::syntax::{Query, SetOperation, SetOperator};
use crate::sql::{Type, sql};

impl Lowering {
    pub fn set_operation(&mut self, query: &Query, operation: &SetOperation) -> Lowered<Selected> {
        let keeps_order = self.scope(0).keeps_order;
        let selected = self.operand(query, operation, keeps_order)?;
        let mut first = operation;
        while let SetOperation::Combined { operands, .. } = first {
            first = &operands[0];
        }
        if let SetOperation::Item(item) = first {
            self.scope(0).columns.extend((1..).map(|number| (*item, number)).zip(selected.columns.iter().copied()));
        }
        Ok(selected)
    }

    fn operand(&mut self, query: &Query, operation: &SetOperation, keeps_order: bool) -> Lowered<Selected> {
        match operation {
            SetOperation::Item(index) => self.item(query, *index),
            SetOperation::Combined { operator, all, operands, types } => {
                let columns: Vec<Col> = types.iter().map(|of| self.plan.column(of.clone())).collect();
                if keeps_order && *operator == SetOperator::Union && *all {
                    return self.appended_in_order(query, operands, columns);
                }
                let mut inputs = Vec::new();
                for operand in operands {
                    let selected = self.operand(query, operand, false)?;
                    inputs.push(self.converted(selected, &columns, Vec::new()));
                }
                let node = match (operator, all) {
                    (SetOperator::Union, true) => self.plan.add(Op::Union { inputs }),
                    (SetOperator::Union, false) => {
                        let input = self.plan.add(Op::Union { inputs });
                        self.plan.add(Op::Group { input, keys: columns.clone(), aggregates: Vec::new() })
                    }
                    _ => self.compared(&inputs, &columns, *operator, *all),
                };
                Ok(Selected::new(node, columns))
            }
        }
    }

    fn appended_in_order(&mut self, query: &Query, operands: &[SetOperation], columns: Vec<Col>) -> Lowered<Selected> {
        let mut branches = Vec::new();
        for operand in operands {
            branches.push(self.operand(query, operand, true)?);
        }
        let (order, sort_values) = self.appended_order(&branches);
        let mut inputs = Vec::new();
        for (branch, values) in branches.into_iter().zip(sort_values) {
            inputs.push(self.converted(branch, &columns, values));
        }
        Ok(Selected { node: self.plan.add(Op::Union { inputs }), columns, order })
    }

    /// `INTERSECT` and `EXCEPT`, from how often each side has a row.
    fn compared(&mut self, sides: &[NodeId], columns: &[Col], operator: SetOperator, all: bool) -> NodeId {
        let side = self.plan.column(Type::integer());
        let inputs = (0..).zip(sides).map(|(n, &it)| self.plan.map(it, vec![(side, Expr::integer(n))])).collect();
        let input = self.plan.add(Op::Union { inputs });
        let counts = [0usize, 1].map(|_| self.plan.column(Type::bigint()));
        let count = |n: usize| {
            Aggregate::count(
                counts[n],
                Some((Expr::new(sql!("nullif($1, {other})", other = 1 - n), [side]), Type::integer())),
            )
        };
        let counted = self.plan.add(Op::Group { input, keys: columns.to_vec(), aggregates: vec![count(0), count(1)] });
        let copies = match (operator, all) {
            (SetOperator::Intersect, _) => sql!("least($1, $2)"),
            (_, true) => sql!("($1 - $2)"),
            (_, false) => sql!("CASE WHEN $2 = 0 THEN $1 END"),
        };
        if !all {
            return self.plan.filter(counted, vec![Expr::new(sql!("({copies} > 0)", copies), counts)]);
        }
        let (item, added) =
            (Expr::new(sql!("generate_series(1, {copies})", copies), counts), vec![self.plan.column(Type::bigint())]);
        self.plan.add(Op::Expand { input: counted, item, added, optional: None })
    }

    /// An operand under the numbers and types of the operation's columns, with `more` columns after those.
    fn converted(&mut self, operand: Selected, columns: &[Col], more: Vec<(Col, Expr)>) -> NodeId {
        let value = |(&to, from): (&Col, Col)| {
            let wanted = self.plan.type_of(to);
            let same = wanted.declaration() == self.plan.type_of(from).declaration();
            (to, if same { from.into() } else { Expr::new(wanted.cast(&sql!("$1")), [from]) })
        };
        let outputs = columns.iter().zip(operand.columns).map(value).chain(more).collect();
        self.plan.project(operand.node, outputs)
    }
}
