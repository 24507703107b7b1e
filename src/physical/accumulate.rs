//! Replaces `GROUP BY` with running values, where every aggregate allows.
//!
//! Adding and subtracting is exact only among like values. `1.5 + 0.25 - 0.25` keeps a digit too many, and
//! the key `1.0` must not outlive its last row in a group with `1.00`. Such rows are tallied apart, as
//! variants, and a plain group above adds up a key's few variants.

use crate::plan::properties::width::MOST_SELECTED_COLUMNS;
use crate::plan::{Accumulate, Accumulator, Aggregate, AggregateFunction, Col, Expr, Merge, NodeId, Op, Plan, Simple};
use crate::sql::{Class, Type, sql};

/// With two running values for each, a stored row of this many aggregates still fits a page.
const MOST_AGGREGATES: usize = 200;

/// A sum has a variant and two running values, and each of those takes three columns while it is merged.
const COLUMNS_PER_AGGREGATE: usize = 7;

pub fn replace_group(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Group { input, mut keys, aggregates } = plan[id].op.clone() else { return None };
    let mut simple = aggregates.into_iter().map(|it| Some((it.column, it.simple?))).collect::<Option<Vec<_>>>()?;
    keys.extend(
        simple.extract_if(.., |(_, call)| call.function == AggregateFunction::Dependent).map(|(column, _)| column),
    );
    // The count and the image of the keys take a column each.
    let room = MOST_SELECTED_COLUMNS.saturating_sub(keys.len() + 2) / COLUMNS_PER_AGGREGATE;
    let most = room.clamp(1, MOST_AGGREGATES);
    if simple.len() > most {
        return Some(in_parts(plan, input, &keys, &simple, most));
    }
    let (input, simple) = without_distinct(plan, input, &keys, simple);
    Some(tally(plan, input, &keys, simple))
}

/// Tallies at most `most` aggregates at a time. A plain group above puts the parts of each row together again.
fn in_parts(plan: &mut Plan, input: NodeId, keys: &[Col], calls: &[(Col, Simple)], most: usize) -> NodeId {
    plan.share(input);
    let mut inputs = Vec::new();
    for part in calls.chunks(most) {
        let (rows, own) = without_distinct(plan, input, keys, part.to_vec());
        let tallied = tally(plan, rows, keys, own);
        let mut others = Vec::new();
        for &(column, _) in calls {
            if part.iter().all(|(own, _)| *own != column) {
                others.push((column, plan.type_of(column).null()));
            }
        }
        inputs.push(plan.map(tallied, others));
    }
    let input = plan.add(Op::Union { inputs });
    let only_value =
        |&(column, _): &(Col, Simple)| Aggregate::opaque(column, Expr::new(sql!("freshet.any_value($1)"), [column]));
    plan.add(Op::Group { input, keys: keys.to_vec(), aggregates: calls.iter().map(only_value).collect() })
}

/// Turns each `f(DISTINCT x)` into `f(x)` over one more branch of input: the distinct keys and `x`.
fn without_distinct(
    plan: &mut Plan,
    mut input: NodeId,
    keys: &[Col],
    mut calls: Vec<(Col, Simple)>,
) -> (NodeId, Vec<(Col, Simple)>) {
    if calls.iter().all(|(_, call)| !call.distinct) {
        return (input, calls);
    }
    // For each call: the column that it is distinct over, its argument, and that argument in the union.
    let mut routes: Vec<(Option<Col>, Col, Col)> = Vec::new();
    for (_, call) in &mut calls {
        let (value, of) = call.argument.take().unwrap_or((Expr::integer(1), Type::integer()));
        let argument = plan.compute(&mut input, value, &of);
        let routed = plan.column(of.clone());
        routes.push((std::mem::take(&mut call.distinct).then_some(argument), argument, routed));
        call.argument = Some((routed.into(), of));
    }
    let mut branches: Vec<Option<Col>> = routes.iter().map(|(branch, ..)| *branch).collect();
    branches.sort();
    branches.dedup();
    let mut inputs = Vec::new();
    for branch in branches {
        let rows = match branch {
            Some(value) if keys.contains(&value) => tally(plan, input, keys, Vec::new()),
            Some(value) => tally(plan, input, &[keys, &[value]].concat(), Vec::new()),
            None => input,
        };
        let values = routes.iter().map(|&(route, argument, routed)| {
            (routed, if route == branch { argument.into() } else { plan.type_of(routed).null() })
        });
        let outputs = keys.iter().map(|&key| (key, key.into())).chain(values).collect();
        inputs.push(plan.project(rows, outputs));
    }
    (if inputs.len() == 1 { inputs[0] } else { plan.add(Op::Union { inputs }) }, calls)
}

fn tally(plan: &mut Plan, input: NodeId, keys: &[Col], calls: Vec<(Col, Simple)>) -> NodeId {
    let count = plan.column(Type::bigint());
    let mut parts = Parts {
        tally: Accumulate { input, keys: keys.to_vec(), subgroup_keys: Vec::new(), count, accumulators: Vec::new() },
        plan,
    };
    let loose: Vec<Col> = keys.iter().copied().filter(|&key| !parts.plan.type_of(key).equal_is_identical).collect();
    if !loose.is_empty() {
        parts.variant(Expr::image(&loose), &Type::image());
    }
    let results: Vec<_> = calls.into_iter().map(|(column, call)| (column, parts.result(column, call))).collect();
    let Parts { plan, mut tally } = parts;
    if !tally.subgroup_keys.is_empty() || keys.is_empty() {
        let aggregates = results.into_iter().map(|(column, result)| Aggregate::opaque(column, result.of_many));
        let input = plan.add(Op::Accumulate(tally));
        return plan.add(Op::Group { input, keys: keys.to_vec(), aggregates: aggregates.collect() });
    }
    let mut computed: Vec<(Col, Expr)> = results.into_iter().map(|(column, result)| (column, result.of_one)).collect();
    // A running value that is a result takes its name. If all do, the dynamic table can be the only store.
    for own in tally.accumulators.iter_mut().map(|it| &mut it.column).chain([&mut tally.count]) {
        let Some(index) = computed.iter().position(|(_, value)| value.as_column() == Some(*own)) else { continue };
        let name = computed.remove(index).0;
        let renamed = [(std::mem::replace(own, name), name.into())];
        computed.iter_mut().for_each(|(_, value)| *value = value.inline(&renamed));
    }
    let input = plan.add(Op::Accumulate(tally));
    plan.map(input, computed)
}

/// An aggregate's result from its measures: as a value of one tally row, and as an aggregate of several.
struct Finish {
    of_one: Expr,
    of_many: Expr,
}

struct Parts<'a> {
    plan: &'a mut Plan,
    tally: Accumulate,
}

impl Parts<'_> {
    fn variant(&mut self, value: Expr, of: &Type) {
        let column = self.plan.compute(&mut self.tally.input, value, of);
        if !self.tally.subgroup_keys.contains(&column) {
            self.tally.subgroup_keys.push(column);
        }
    }

    fn measure(&mut self, call: Expr, merge: Merge, of: Type) -> Col {
        if let Some(known) =
            self.tally.accumulators.iter().find(|it| it.call == call && *self.plan.type_of(it.column) == of)
        {
            return known.column;
        }
        let column = self.plan.column(of);
        self.tally.accumulators.push(Accumulator { column, call, merge });
        column
    }

    /// How many rows have an argument that is not NULL.
    fn count(&mut self, call: &Simple) -> Col {
        let is_present = |value: &Expr| {
            call.is_strict && value.columns().into_iter().all(|it| self.plan.is_never_null(self.tally.input, it))
        };
        match call.argument.as_ref().filter(|(value, _)| !is_present(value)) {
            Some((value, _)) => {
                let call = Expr::new(sql!("count($1)"), [value.clone()]);
                self.measure(call, Merge::Add { finite: None }, Type::bigint())
            }
            None => self.tally.count,
        }
    }

    fn result(&mut self, column: Col, call: Simple) -> Finish {
        let result = self.plan.type_of(column).clone();
        match (&call.function, &call.argument) {
            (AggregateFunction::Extreme { call, beats }, Some((value, _))) => {
                let merge = Merge::Extreme { beats: beats.clone() };
                let best = self.measure(Expr::new(call.clone(), [value.clone()]), merge, result);
                Finish { of_one: best.into(), of_many: Expr::new(call.clone(), [best]) }
            }
            (AggregateFunction::Sum, Some((value, of))) => {
                let count = self.count(&call);
                let sum = self.sum(value, of, count, result.clone());
                Finish { of_many: Expr::new(result.cast(&sql!("sum($1)")), [sum.clone()]), of_one: sum }
            }
            (AggregateFunction::Average, Some((value, of))) => {
                let count = self.count(&call);
                let parts = [self.sum(value, of, count, result), count.into()];
                Finish {
                    of_one: Expr::new(sql!("($1 / $2)"), parts.clone()),
                    of_many: Expr::new(sql!("(sum($1) / sum($2))"), parts),
                }
            }
            _ => {
                let count = self.count(&call);
                Finish {
                    of_one: count.into(),
                    of_many: Expr::new(sql!("CAST(coalesce(sum($1), 0) AS bigint)"), [count]),
                }
            }
        }
    }

    /// The sum of one tally row's values, or NULL if it has none.
    fn sum(&mut self, value: &Expr, of: &Type, count: Col, total: Type) -> Expr {
        if of.class == Class::Numeric && !of.equal_is_identical {
            self.variant(Expr::new(sql!("scale($1)"), [value.clone()]), &Type::integer());
        }
        let finite = match of.class {
            Class::Numeric => Some(sql!("scale($1) IS NOT NULL")),
            Class::Interval => Some(sql!("isfinite($1)")),
            _ => None,
        };
        let sum = self.measure(Expr::new(sql!("sum($1)"), [value.clone()]), Merge::Add { finite }, total);
        if count == self.tally.count {
            sum.into()
        } else {
            Expr::new(sql!("CASE WHEN $1 > 0 THEN $2 END"), [count, sum])
        }
    }
}
