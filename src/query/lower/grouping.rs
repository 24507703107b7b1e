//! Lowers `GROUP BY`, aggregates and `HAVING`.
//!
//! Grouping sets are the `UNION ALL` of a group for each set. So `GROUP BY ROLLUP (a)` is a group by `a`, and a group
//! of all rows in which `a` is NULL.

use super::lowering::Lowering;
use crate::plan::{
    Aggregate, AggregateFunction, CallKind, CallParts, Col, Expr, NodeId, Op, Simple, SortKey, SortedArgument,
};
use crate::query::syntax::{AggregateCall, Grouping, IfSupported, ScalarKind, unsupported};
use crate::sql::{Class, Sql, Type, sql};
use std::collections::BTreeSet;

/// Each set has state tables of its own. A cube of eight columns has this many.
const MOST_GROUPING_SETS: usize = 256;

/// What the groups of all the sets have in common.
struct GroupParts {
    input: NodeId,
    keys: Vec<Col>,
    aggregates: Vec<Aggregate>,
    /// The column of each call of `GROUPING()`.
    grouping_calls: Vec<Col>,
}

impl Lowering {
    pub fn group(&mut self, input: NodeId, grouping: &Grouping) -> IfSupported<NodeId> {
        let parts = self.group_parts(input, grouping)?;
        let sets = grouping.sets.clone().unwrap_or_else(|| vec![(0..parts.keys.len()).collect()]);
        if sets.len() > MOST_GROUPING_SETS {
            return unsupported(&format!("over {MOST_GROUPING_SETS} grouping sets"));
        }
        if sets.len() > 1 {
            self.plan.share(parts.input);
        }
        let mut inputs = Vec::new();
        for set in &sets {
            inputs.push(self.group_by_set(&parts, grouping, set)?);
        }
        let node = if let [only] = inputs[..] { only } else { self.plan.add(Op::Union { inputs }) };
        self.scope().grouping_calls = parts.grouping_calls;
        self.filter(node, &grouping.having)
    }

    fn group_parts(&mut self, mut input: NodeId, grouping: &Grouping) -> IfSupported<GroupParts> {
        let keys = self.group_keys(&mut input, grouping)?;
        self.scope().group_keys = keys.clone();
        let in_every_set = if grouping.sets.is_none() { &keys[..] } else { &[] };
        let mut aggregates = Vec::new();
        for call in &grouping.aggregates {
            aggregates.push(self.aggregate(&mut input, call, in_every_set)?);
        }
        self.scope().order = self.scope().order.leading(in_every_set);
        self.scope().aggregates = aggregates.iter().map(|aggregate| aggregate.column).collect();
        if grouping.has_dependents {
            // Every other column is passed on. Pruning removes those that nothing reads.
            let others = self.plan[input].columns.iter().filter(|column| !keys.contains(column));
            aggregates.extend(others.map(|&column| Aggregate::dependent(column, self.plan.type_of(column))));
        }
        let grouping_calls = grouping.grouping_calls.iter().map(|_| self.plan.column(Type::integer())).collect();
        Ok(GroupParts { input, keys, aggregates, grouping_calls })
    }

    fn group_keys(&mut self, input: &mut NodeId, grouping: &Grouping) -> IfSupported<Vec<Col>> {
        let mut keys = self.columns(input, &grouping.keys)?;
        if grouping.sets.is_none() {
            return Ok(keys);
        }
        // Two names of one column are still two keys, of which a set may have just one.
        for index in 0..keys.len() {
            if keys[..index].contains(&keys[index]) {
                keys[index] = self.copy_column(input, keys[index]);
                if let ScalarKind::Column { levels_up: 0, item, number } = grouping.keys[index].kind {
                    self.scope().columns.insert((item, number), keys[index]);
                }
            }
        }
        Ok(keys)
    }

    /// The group for one set, which is given as indexes into the keys. The keys that the set lacks are NULL.
    fn group_by_set(&mut self, parts: &GroupParts, grouping: &Grouping, set: &[usize]) -> IfSupported<NodeId> {
        let input = parts.input;
        let grouped: Vec<Col> = set.iter().map(|&index| parts.keys[index]).collect();
        let absent: BTreeSet<Col> = parts.keys.iter().copied().filter(|key| !grouped.contains(key)).collect();
        let nulls = self.nulls(absent);

        let mut aggregates = parts.aggregates.clone();
        for (aggregate, call) in aggregates.iter_mut().zip(&grouping.aggregates) {
            bind_direct_arguments(aggregate, call.direct_arguments, &nulls);
            // Grouping by such a column would lose the one row that there is for no input.
            if grouped.is_empty() && aggregate.direct.iter().any(|column| self.plan[input].columns.contains(column)) {
                return unsupported("a subquery before WITHIN GROUP, without GROUP BY");
            }
        }
        let group = self.plan.add(Op::Group { input, keys: Vec::new(), aggregates }.with_keys(&grouped));

        let mut constants = nulls;
        for (&column, arguments) in parts.grouping_calls.iter().zip(&grouping.grouping_calls) {
            constants.push((column, Expr::integer(grouping_mask(arguments, set))));
        }
        Ok(self.plan.map(group, constants))
    }

    /// `keys` are the columns that have one value in each group.
    pub fn aggregate(&mut self, input: &mut NodeId, call: &AggregateCall, keys: &[Col]) -> IfSupported<Aggregate> {
        let mut arguments = self.exprs(input, &call.arguments)?;
        for argument in &mut arguments[call.direct_arguments..] {
            *argument = self.plan.without_clock(input, argument);
        }
        let simple = as_simple(call, &arguments);
        let order = &self.scope().order;
        let (start, incoming) = if !call.takes_order || simple.is_some() {
            (Sql::default(), Vec::new())
        } else if call.sorted_by.is_empty() {
            (sql!(" ORDER BY"), order.keys.clone())
        } else {
            // The incoming order decides only among the rows that tie in the aggregate's own `ORDER BY`.
            let mut decided = keys.to_vec();
            decided.extend(call.sorted_by.iter().filter_map(|key| arguments[key.index].as_column()));
            (sql!(","), order.ties(&decided))
        };
        let sorted = sort_clause(start, &incoming, &mut arguments);
        let sql = sql!("{start}{sorted}{end}", start = call.before_order, sorted, end = call.after_order);
        let parts = if simple.is_some() { None } else { Some(self.call_parts(call, &incoming)) };
        let column = self.plan.column(call.of.clone());
        Ok(Aggregate { column, call: Expr::Sql(sql, arguments), simple, parts, direct: Vec::new() })
    }

    /// The keys of the `incoming` order are the last arguments.
    fn call_parts(&self, call: &AggregateCall, incoming: &[SortKey]) -> CallParts {
        let mut types: Vec<Type> = call.arguments.iter().map(|argument| argument.of.clone()).collect();
        let filter = call.filtered.then(|| types.len() - 1);
        let mut order = call.sorted_by.clone();
        for SortKey { column, operator, nulls_first } in incoming {
            order.push(SortedArgument { index: types.len(), operator: operator.clone(), nulls_first: *nulls_first });
            types.push(self.plan.type_of(*column).clone());
        }
        CallParts { kind: call.kind.clone(), types, order, filter, is_null_without_rows: call.is_null_without_rows }
    }
}

/// The value of `GROUPING()`: one bit for each argument, which is 1 if the set lacks that key.
fn grouping_mask(arguments: &[usize], set: &[usize]) -> i64 {
    let mut mask = 0;
    for key in arguments {
        mask = mask << 1 | i64::from(!set.contains(key));
    }
    mask
}

/// The aggregate in the form in which it can be kept as a running value, if it has one.
fn as_simple(call: &AggregateCall, arguments: &[Expr]) -> Option<Simple> {
    let function = call.function.clone()?;
    if call.kind == CallKind::CountDistinctRows {
        return None;
    }
    let types = call.arguments.iter().map(|argument| argument.of.clone());
    let mut typed: Vec<(Expr, Type)> = arguments.iter().cloned().zip(types).collect();
    let filter = if call.filtered { typed.pop() } else { None };
    let mut argument = match &typed[..] {
        // A point is NULL if either argument is, and `corr` and its like skip such rows.
        [(y, _), (x, _)] if call.sorted_by.is_empty() => {
            Some((Expr::new(sql!("point($1, $2)"), [x.clone(), y.clone()]), Type::point()))
        }
        _ => typed.first().cloned(),
    };
    // These aggregates skip NULLs, so a `FILTER` becomes a `CASE` in the argument. `count(*)` gets the argument 1.
    if let Some((condition, _)) = filter {
        let (value, of) = argument.unwrap_or((Expr::integer(1), Type::integer()));
        argument = Some((Expr::new(sql!("CASE WHEN $1 THEN $2 END"), [condition, value]), of));
    }
    // `DISTINCT` needs the values stored.
    let is_storable = argument.as_ref().is_some_and(|(_, of)| of.class != Class::Pseudo && of.equals.is_some());
    if call.distinct && !is_storable {
        return None;
    }
    let distinct = call.distinct && !matches!(function, AggregateFunction::Extreme { .. });
    let is_strict = call.is_strict && !call.filtered;
    Some(Simple { function, argument, distinct, is_strict, cannot_raise: call.cannot_raise })
}

/// The first `count` arguments come before `WITHIN GROUP`. In them, a key that the grouping set lacks is NULL.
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
    if order.is_empty() {
        return Sql::default();
    }
    let mut keys = Vec::new();
    for key in order {
        arguments.push(key.column.into());
        keys.push(key.template().fill(|_| sql!("${number}", number = arguments.len())));
    }
    sql!("{start} {keys}", start, keys = Sql::list(keys))
}
