//! Lowers set operations to `UNION ALL` under a count of each distinct row.
//!
//! For `a EXCEPT ALL b`, a row that is three times in `a` and once in `b` gets the counts 3 and 1, and is then repeated
//! 3 - 1 times.

use super::lowering::{Lowering, Selected};
use crate::plan::{Aggregate, Col, Expr, NodeId, Op};
use crate::query::syntax::{IfSupported, Query, SetOperation, SetOperator};
use crate::sql::{Type, sql};

impl Lowering {
    pub fn set_operation(&mut self, query: &Query, operation: &SetOperation) -> IfSupported<Selected> {
        let selected = if self.scope().keeps_order {
            self.operand_in_order(query, operation)?
        } else {
            self.operand(query, operation)?
        };
        // PostgreSQL refers to the columns of the result as those of the first item.
        let item = operation.first_item();
        for (number, &column) in (1..).zip(&selected.columns) {
            self.scope().columns.insert((item, number), column);
        }
        Ok(selected)
    }

    pub fn operand(&mut self, query: &Query, operation: &SetOperation) -> IfSupported<Selected> {
        let (operator, all, operands, types) = match operation {
            SetOperation::Item(index) => return self.item(query, *index),
            SetOperation::Combined { operator, all, operands, types } => (*operator, *all, operands, types),
        };
        let columns: Vec<Col> = types.iter().map(|of| self.plan.column(of.clone())).collect();
        let mut inputs = Vec::new();
        for operand in operands {
            let selected = self.operand(query, operand)?;
            inputs.push(self.converted(selected, &columns, Vec::new()));
        }
        let node = match operator {
            SetOperator::Union if all => self.plan.add(Op::Union { inputs }),
            SetOperator::Union => {
                let input = self.plan.add(Op::Union { inputs });
                self.plan.add(Op::Group { input, keys: columns.clone(), aggregates: Vec::new() })
            }
            SetOperator::Intersect | SetOperator::Except => self.compared(&inputs, &columns, operator, all),
        };
        Ok(Selected::unordered(node, columns))
    }

    /// Like [`Self::operand`], where the order of the rows is read. Only `UNION ALL` has such an order.
    pub fn operand_in_order(&mut self, query: &Query, operation: &SetOperation) -> IfSupported<Selected> {
        let SetOperation::Combined { operator: SetOperator::Union, all: true, operands, types } = operation else {
            return self.operand(query, operation);
        };
        let columns: Vec<Col> = types.iter().map(|of| self.plan.column(of.clone())).collect();
        let mut branches = Vec::new();
        for operand in operands {
            branches.push(self.operand_in_order(query, operand)?);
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
        let (counted, counts) = self.count_by_side(sides, columns);
        let copies = match operator {
            SetOperator::Intersect => sql!("least($1, $2)"),
            _ if all => sql!("($1 - $2)"),
            _ => sql!("CASE WHEN $2 = 0 THEN $1 END"),
        };
        if !all {
            return self.plan.filter(counted, vec![Expr::new(sql!("({copies} > 0)", copies), counts)]);
        }
        let item = Expr::new(sql!("generate_series(1, {copies})", copies), counts);
        let added = vec![self.plan.column(Type::bigint())];
        self.plan.add(Op::Expand { input: counted, item, added, optional: None })
    }

    /// Each distinct row once, and the columns that tell how often the left and the right side have it.
    fn count_by_side(&mut self, sides: &[NodeId], columns: &[Col]) -> (NodeId, [Col; 2]) {
        let side_number = self.plan.column(Type::integer());
        let mut inputs = Vec::new();
        for (number, &side) in (0..).zip(sides) {
            inputs.push(self.plan.map(side, vec![(side_number, Expr::integer(number))]));
        }
        let input = self.plan.add(Op::Union { inputs });
        let left_count = self.plan.column(Type::bigint());
        let right_count = self.plan.column(Type::bigint());
        let count =
            |column, argument| Aggregate::count(column, Some((Expr::new(argument, [side_number]), Type::integer())));
        let aggregates = vec![count(left_count, sql!("nullif($1, 1)")), count(right_count, sql!("nullif($1, 0)"))];
        let counted = self.plan.add(Op::Group { input, keys: columns.to_vec(), aggregates });
        (counted, [left_count, right_count])
    }

    /// An operand under the numbers and types of the operation's columns, with `more` columns after those.
    pub fn converted(&mut self, operand: Selected, columns: &[Col], more: Vec<(Col, Expr)>) -> NodeId {
        let mut outputs = Vec::new();
        for (&to, from) in columns.iter().zip(operand.columns) {
            let wanted = self.plan.type_of(to);
            if wanted.declaration() == self.plan.type_of(from).declaration() {
                outputs.push((to, from.into()));
            } else {
                outputs.push((to, Expr::new(wanted.cast(&sql!("$1")), [from])));
            }
        }
        outputs.extend(more);
        self.plan.project(operand.node, outputs)
    }
}
