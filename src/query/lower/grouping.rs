//! Lowers `GROUP BY`, aggregates and `HAVING`. Grouping sets are the `UNION ALL` of a group for each.

use super::select::{Lowered, Lowering};
use crate::plan::{Aggregate, AggregateFunction, Col, Expr, NodeId, Op, Simple, SortKey};
use crate::query::syntax::{AggregateCall, Grouping, ScalarKind, Unsupported};
use crate::sql::{Class, Sql, Type, sql};
use std::collections::BTreeSet;

/// Each set has stores of its own. A cube of eight columns has this many.
const MOST_GROUPING_SETS: usize = 256;

impl Lowering {
    pub fn group(&mut self, mut input: NodeId, grouping: &Grouping) -> Lowered<NodeId> {
        let mut keys = self.columns(&mut input, &grouping.keys)?;
        // Two names of one column are still two keys, of which a set may have just one.
        for index in (0..keys.len()).filter(|_| grouping.sets.is_some()) {
            if keys[..index].contains(&keys[index]) {
                let copy = self.plan.column(self.plan.type_of(keys[index]).clone());
                input = self.plan.map(input, vec![(copy, keys[index].into())]);
                keys[index] = copy;
                if let ScalarKind::Column { levels_up: 0, item, number } = grouping.keys[index].kind {
                    self.scope(0).columns.insert((item, number), copy);
                }
            }
        }
        self.scope(0).group_keys = keys.clone();
        let in_every_set = if grouping.sets.is_none() { &keys[..] } else { &[] };
        let mut aggregates = Vec::new();
        for call in &grouping.aggregates {
            aggregates.push(self.aggregate(&mut input, call, in_every_set)?);
        }
        self.scope(0).order = self.scope(0).order.leading(in_every_set);
        self.scope(0).aggregates = aggregates.iter().map(|aggregate| aggregate.column).collect();
        if grouping.has_dependents {
            // Pruning removes those that nothing reads.
            let others = self.plan[input].columns.iter().filter(|column| !keys.contains(column));
            aggregates.extend(others.map(|&column| Aggregate::dependent(column, self.plan.type_of(column))));
        }
        let calls: Vec<Col> = grouping.grouping_calls.iter().map(|_| self.plan.column(Type::integer())).collect();
        let sets = grouping.sets.clone().unwrap_or_else(|| vec![(0..keys.len()).collect()]);
        if sets.len() > MOST_GROUPING_SETS {
            return Err(Unsupported::construct(&format!("over {MOST_GROUPING_SETS} grouping sets")));
        } else if sets.len() > 1 {
            self.plan.share(input);
        }
        let mut inputs = Vec::new();
        for set in sets {
            let grouped: Vec<Col> = set.iter().map(|&index| keys[index]).collect();
            let absent: BTreeSet<Col> = keys.iter().copied().filter(|key| !grouped.contains(key)).collect();
            let nulls: Vec<(Col, Expr)> =
                absent.into_iter().map(|key| (key, Expr::null(self.plan.type_of(key)))).collect();
            let mut aggregates = aggregates.clone();
            for (aggregate, call) in aggregates.iter_mut().zip(&grouping.aggregates) {
                bind_direct_arguments(aggregate, call.direct_arguments, &nulls);
                // Grouping by such a column would lose the one row that there is for no input.
                if grouped.is_empty() && aggregate.direct.iter().any(|column| self.plan[input].columns.contains(column))
                {
                    return Err(Unsupported::construct("a subquery before WITHIN GROUP, without GROUP BY"));
                }
            }
            let node = self.plan.add(Op::Group { input, keys: Vec::new(), aggregates }.with_keys(&grouped));
            let mask = |arguments: &Vec<usize>| {
                arguments.iter().fold(0, |mask, index| mask << 1 | i32::from(!set.contains(index)))
            };
            let masks = calls
                .iter()
                .zip(&grouping.grouping_calls)
                .map(|(&column, it)| (column, Expr::integer(mask(it).into())));
            let computed = nulls.into_iter().chain(masks).collect();
            inputs.push(self.plan.map(node, computed));
        }
        let node = if let [only] = inputs[..] { only } else { self.plan.add(Op::Union { inputs }) };
        self.scope(0).grouping_calls = calls;
        self.filter(node, &grouping.having)
    }

    fn aggregate(&mut self, input: &mut NodeId, call: &AggregateCall, keys: &[Col]) -> Lowered<Aggregate> {
        let mut arguments = self.exprs(input, &call.arguments)?;
        let mut given = arguments.iter().cloned().zip(call.arguments.iter().map(|argument| argument.of.clone()));
        let filter = if call.filtered { given.next_back() } else { None };
        let argument = match (given.next(), filter) {
            (argument, None) => argument,
            (argument, Some((condition, _))) => {
                let (value, of) = argument.unwrap_or((Expr::integer(1), Type::integer()));
                Some((Expr::new(sql!("CASE WHEN $1 THEN $2 END"), [condition, value]), of))
            }
        };
        let storable = !call.distinct || argument.as_ref().is_some_and(|(_, of)| of.class != Class::Pseudo);
        let simple = call.function.clone().filter(|_| storable).map(|function| {
            let distinct = call.distinct && !matches!(function, AggregateFunction::Extreme { .. });
            Simple { function, argument, distinct, is_strict: call.is_strict && !call.filtered }
        });
        let order = &self.scope(0).order;
        let sorted = if !call.takes_order || simple.is_some() {
            Sql::default()
        } else if call.sorted_by.is_empty() {
            order_by(&order.keys, &mut arguments)
        } else {
            let own = call.sorted_by.iter().filter_map(|&index| arguments[index].as_column());
            let ties = order.ties(&keys.iter().copied().chain(own).collect::<Vec<_>>());
            sort_clause(sql!(","), &ties, &mut arguments)
        };
        let sql = sql!("{start}{sorted}{end}", start = call.sql[0], sorted, end = call.sql[1]);
        Ok(Aggregate {
            column: self.plan.column(call.of.clone()),
            call: Expr::Sql(sql, arguments),
            simple,
            direct: Vec::new(),
        })
    }
}

/// To the first `count` arguments, a key that the grouping set lacks is NULL.
fn bind_direct_arguments(aggregate: &mut Aggregate, count: usize, nulls: &[(Col, Expr)]) {
    let Expr::Sql(_, arguments) = &mut aggregate.call else { return };
    for argument in &mut arguments[..count] {
        *argument = argument.inline(nulls);
        aggregate.direct.extend(argument.columns());
    }
}

/// The `ORDER BY` of an aggregate, or nothing. Its keys are added to the arguments.
pub fn order_by(order: &[SortKey], arguments: &mut Vec<Expr>) -> Sql {
    sort_clause(sql!(" ORDER BY"), order, arguments)
}

fn sort_clause(start: Sql, order: &[SortKey], arguments: &mut Vec<Expr>) -> Sql {
    let keys = order.iter().zip(arguments.len() + 1..).map(|(key, n)| key.template().fill(|_| sql!("${n}", n)));
    let clause = if order.is_empty() { Sql::default() } else { sql!("{start} {keys}", start, keys = Sql::list(keys)) };
    arguments.extend(order.iter().map(|key| Expr::from(key.column)));
    clause
}
