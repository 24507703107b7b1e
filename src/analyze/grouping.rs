//! Lowers `GROUP BY`, aggregates and `HAVING`.

use super::lower::{Lowered, Lowering};
use crate::base::sql::sql;
use crate::plan::{Aggregate, Class, Col, Expr, Function, NodeId, Op, Simple, Type};
use crate::syntax::{AggregateCall, Grouping};

impl Lowering {
    pub fn group(&mut self, mut input: NodeId, grouping: &Grouping) -> Lowered<NodeId> {
        let written = self.columns(&mut input, &grouping.keys)?;
        let mut aggregates =
            grouping.aggregates.iter().map(|call| self.aggregate(&mut input, call)).collect::<Lowered<Vec<_>>>()?;
        self.scope(0).aggregates = aggregates.iter().map(|aggregate| aggregate.column).collect();
        let mut keys: Vec<Col> = Vec::new();
        for &key in &written {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        self.scope(0).group_keys = written;
        if grouping.has_dependents {
            // Pruning removes those that nothing reads.
            let others = self.plan[input].columns.iter().filter(|column| !keys.contains(column));
            aggregates.extend(others.map(|&column| dependent(column, self.plan.type_of(column))));
        }
        let node = self.plan.add(Op::Group { input, keys, aggregates });
        self.filter(node, &grouping.having)
    }

    fn aggregate(&mut self, input: &mut NodeId, call: &AggregateCall) -> Lowered<Aggregate> {
        let arguments = self.exprs(input, &call.arguments)?;
        let mut given = arguments.iter().cloned().zip(call.arguments.iter().map(|argument| argument.of.clone()));
        let filter = if call.filtered { given.next_back() } else { None };
        let argument = match (given.next(), filter) {
            (argument, None) => argument,
            (argument, Some((condition, _))) => {
                let (value, of) = argument.unwrap_or((Expr::constant(sql!("1")), Type::integer()));
                Some((Expr::new(of.cast(&sql!("CASE WHEN $1 THEN $2 END")), [condition, value]), of))
            }
        };
        let storable = !call.distinct || argument.as_ref().is_some_and(|(_, of)| of.class != Class::Pseudo);
        let simple = call.function.clone().filter(|_| storable).map(|function| {
            let distinct = call.distinct && !matches!(function, Function::Extreme { .. });
            Simple { function, argument, distinct }
        });
        Ok(Aggregate {
            column: self.plan.column(call.of.clone()),
            call: Expr::Sql(call.sql.clone(), arguments),
            simple,
        })
    }
}

fn dependent(column: Col, of: &Type) -> Aggregate {
    let simple = of.equals.as_ref().map(|_| Simple { function: Function::Dependent, argument: None, distinct: false });
    Aggregate { column, call: Expr::new(of.cast(&sql!("freshet.any_value($1)")), [column]), simple }
}
