//! Replaces `GROUP BY` with running values, where every aggregate allows.
//!
//! Adding and subtracting is exact only among like values. `1.5 + 0.25 - 0.25` keeps a digit too many,
//! NaN never leaves a sum, and the key `1.0` must not outlive its last row in a group with `1.00`. Such
//! rows are tallied apart, as variants, and a plain group above adds up a key's few variants.

use crate::base::sql::sql;
use crate::plan::{Aggregate, Class, Col, Expr, Function, Measure, Merge, NodeId, Op, Plan, Simple, Tally, Type};

pub fn replace_group(plan: &mut Plan, id: NodeId) -> Option<NodeId> {
    let Op::Group { input, mut keys, aggregates } = plan[id].op.clone() else { return None };
    let mut simple = aggregates.into_iter().map(|it| Some((it.column, it.simple?))).collect::<Option<Vec<_>>>()?;
    keys.extend(simple.extract_if(.., |(_, call)| call.function == Function::Dependent).map(|(column, _)| column));
    let (input, simple) = without_distinct(plan, input, &keys, simple);
    Some(tally(plan, input, &keys, simple))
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
        let (value, of) = call.argument.take().unwrap_or((Expr::constant(sql!("1")), Type::integer()));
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
    let mut parts =
        Parts { tally: Tally { input, keys: keys.to_vec(), variants: Vec::new(), count, measures: Vec::new() }, plan };
    let loose: Vec<Col> = keys.iter().copied().filter(|&key| !parts.plan.type_of(key).faithful).collect();
    if !loose.is_empty() {
        parts.variant(Expr::image(&loose), &Type::image());
    }
    let results: Vec<_> = calls.into_iter().map(|(column, call)| (column, parts.result(column, call))).collect();
    let Parts { plan, tally } = parts;
    let one_row_each = tally.variants.is_empty() && !keys.is_empty();
    let input = plan.add(Op::Tally(tally));
    if one_row_each {
        plan.map(input, results.into_iter().map(|(column, result)| (column, result.of_one)).collect())
    } else {
        let aggregates = results.into_iter().map(|(column, result)| Aggregate::opaque(column, result.of_many));
        plan.add(Op::Group { input, keys: keys.to_vec(), aggregates: aggregates.collect() })
    }
}

/// An aggregate's result from its measures: as a value of one tally row, and as an aggregate of several.
struct Finish {
    of_one: Expr,
    of_many: Expr,
}

struct Parts<'a> {
    plan: &'a mut Plan,
    tally: Tally,
}

impl Parts<'_> {
    fn variant(&mut self, value: Expr, of: &Type) -> Col {
        let column = self.plan.compute(&mut self.tally.input, value, of);
        if !self.tally.variants.contains(&column) {
            self.tally.variants.push(column);
        }
        column
    }

    fn measure(&mut self, call: Expr, merge: Merge, of: Type) -> Col {
        if let Some(known) = self.tally.measures.iter().find(|measure| measure.call == call) {
            return known.column;
        }
        let column = self.plan.column(of);
        self.tally.measures.push(Measure { column, call, merge });
        column
    }

    fn count(&mut self, argument: Option<&Expr>) -> Col {
        match argument {
            Some(value) => self.measure(Expr::new(sql!("count($1)"), [value.clone()]), Merge::Add, Type::bigint()),
            None => self.tally.count,
        }
    }

    fn result(&mut self, column: Col, call: Simple) -> Finish {
        let result = self.plan.type_of(column).clone();
        match (call.function, call.argument) {
            (Function::Extreme { call, beats }, Some((value, _))) => {
                let best = self.measure(
                    Expr::new(call.clone(), [value]),
                    Merge::Extreme { call: call.clone(), beats },
                    result,
                );
                Finish { of_one: best.into(), of_many: Expr::new(call, [best]) }
            }
            (Function::Sum, Some((value, of))) => {
                let sum = self.sum(&value, &of, result.clone());
                Finish { of_many: Expr::new(result.cast(&sql!("sum($1)")), [sum.clone()]), of_one: sum }
            }
            (Function::Average, Some((value, of))) => {
                let parts = [self.sum(&value, &of, result), self.count(Some(&value)).into()];
                Finish {
                    of_one: Expr::new(sql!("($1 / $2)"), parts.clone()),
                    of_many: Expr::new(sql!("(sum($1) / sum($2))"), parts),
                }
            }
            (_, argument) => {
                let count = self.count(argument.as_ref().map(|(value, _)| value));
                Finish {
                    of_one: count.into(),
                    of_many: Expr::new(sql!("CAST(coalesce(sum($1), 0) AS bigint)"), [count]),
                }
            }
        }
    }

    /// The sum of one tally row's values, or NULL if it has none.
    fn sum(&mut self, value: &Expr, of: &Type, total: Type) -> Expr {
        let count = self.count(Some(value));
        let finite = match of.class {
            Class::Numeric => {
                self.variant(Expr::new(sql!("scale($1)"), [value.clone()]), &Type::integer());
                sql!("scale($1) IS NOT NULL")
            }
            Class::Interval => sql!("isfinite($1)"),
            _ => {
                let sum = self.measure(Expr::new(total.cast(&sql!("sum($1)")), [value.clone()]), Merge::Add, total);
                return Expr::new(sql!("CASE WHEN $1 > 0 THEN $2 END"), [count, sum]);
            }
        };
        let special =
            self.variant(Expr::new(sql!("CASE WHEN NOT {finite} THEN $1 END", finite), [value.clone()]), &total);
        // A variant is all special or all finite, and the sum of a special one is that value.
        let call = Expr::new(sql!("CASE WHEN $2 IS NULL THEN sum($1) END"), [value.clone(), special.into()]);
        let sum = self.measure(call, Merge::Add, total);
        Expr::new(sql!("CASE WHEN $1 > 0 THEN coalesce($2, $3) END"), [count, special, sum])
    }
}
