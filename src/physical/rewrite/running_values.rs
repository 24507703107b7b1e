//! Chooses the running values that each aggregate needs, and computes its result from them.
//!
//! `avg(amount)` keeps `sum(amount)` and `count(amount)`, and a map above divides one by the other. Nothing is kept
//! that can be inferred: where `amount` is never NULL, the group's row count serves as `count(amount)`.
//!
//! `1.5 + 0.25 - 0.25` gives `1.50`, with a digit too many. So unless the types fix the scale, a sum of `numeric` also
//! counts its values by their scale, and is rounded to the largest.
//!
//! The key `1.0` must not outlive its last row in a group with `1.00`. So such rows are kept apart in subgroups, and a
//! plain group above adds up the few subgroups of each key.

use crate::plan::{Accumulate, Accumulator, Aggregate, AggregateFunction, Col, Expr, Merge, NodeId, Op, Plan, Simple};
use crate::sql::{Class, Sql, Type, sql};

/// An aggregate call, and the column for its result.
#[derive(Clone)]
pub struct TargetedCall {
    pub result: Col,
    pub simple: Simple,
}

/// How an aggregate's result follows from its running values.
struct Formula {
    /// The result as an expression, for where each key has one stored row.
    of_one_row: Expr,
    /// The result as an aggregate, for where a key has a row for each subgroup, or may have no row.
    of_many_rows: Expr,
}

/// Adds the nodes that give the keys and the results of the calls, none of which may be `DISTINCT`.
pub fn accumulate(plan: &mut Plan, input: NodeId, keys: &[Col], calls: &[TargetedCall]) -> NodeId {
    let operator = counting(plan, input, keys);
    let mut builder = Builder { plan, operator };
    let formulas: Vec<(Col, Formula)> = calls.iter().map(|call| (call.result, builder.formula(call))).collect();

    let Builder { plan, operator } = builder;
    // Without keys the result has a row even for no input, which only a group gives.
    if keys.is_empty() || !operator.subgroup_keys.is_empty() {
        finish_with_group(plan, operator, formulas)
    } else {
        finish_with_map(plan, operator, formulas)
    }
}

/// An operator that counts the rows of each key, and keeps apart those whose keys are equal but not identical.
pub fn counting(plan: &mut Plan, mut input: NodeId, keys: &[Col]) -> Accumulate {
    let count = plan.column(Type::bigint());
    let mut with_spellings = keys.to_vec();
    with_spellings.retain(|&key| !plan.type_of(key).equal_is_identical);
    let mut subgroup_keys = Vec::new();
    if !with_spellings.is_empty() {
        let image = plan.compute(&mut input, Expr::image(&with_spellings), &Type::image());
        // A shard's fragment groups by that image itself.
        subgroup_keys.extend(Some(image).filter(|image| !keys.contains(image)));
    }
    Accumulate { input, keys: keys.to_vec(), subgroup_keys, count, accumulators: Vec::new() }
}

/// The most running values that the call adds to a state table.
pub fn most_running_values(call: &Simple) -> usize {
    let counts_scales = call.argument.as_ref().is_some_and(|(_, of)| has_several_scales(of));
    let has_squares = matches!(call.function, AggregateFunction::Variance { .. });
    2 + usize::from(counts_scales) + usize::from(has_squares)
}

fn finish_with_group(plan: &mut Plan, operator: Accumulate, formulas: Vec<(Col, Formula)>) -> NodeId {
    let keys = operator.keys.clone();
    let input = plan.add(Op::Accumulate(operator));
    let aggregates = formulas.into_iter().map(|(result, formula)| Aggregate::opaque(result, formula.of_many_rows));
    plan.add(Op::Group { input, keys, aggregates: aggregates.collect() })
}

fn finish_with_map(plan: &mut Plan, mut operator: Accumulate, formulas: Vec<(Col, Formula)>) -> NodeId {
    let mut computed: Vec<(Col, Expr)> =
        formulas.into_iter().map(|(result, formula)| (result, formula.of_one_row)).collect();
    // If every running value is a result, no map is left, and the dynamic table can be the only state table.
    for accumulator in &mut operator.accumulators {
        take_number_of_result(&mut accumulator.column, &mut computed);
    }
    take_number_of_result(&mut operator.count, &mut computed);
    let input = plan.add(Op::Accumulate(operator));
    plan.map(input, computed)
}

/// If a result is just a copy of the running value, the running value becomes that result.
fn take_number_of_result(running_value: &mut Col, computed: &mut Vec<(Col, Expr)>) {
    let Some(position) = computed.iter().position(|(_, value)| value.as_column() == Some(*running_value)) else {
        return;
    };
    let (result, _) = computed.remove(position);
    let renamed = [(*running_value, result.into())];
    for (_, value) in computed {
        *value = value.inline(&renamed);
    }
    *running_value = result;
}

/// An `Accumulate` that is still getting its running values.
struct Builder<'a> {
    plan: &'a mut Plan,
    operator: Accumulate,
}

impl Builder<'_> {
    /// Adds the running values that the call needs.
    fn formula(&mut self, TargetedCall { result, simple }: &TargetedCall) -> Formula {
        let result_type = self.plan.type_of(*result).clone();
        match (&simple.function, &simple.argument) {
            (AggregateFunction::Extreme { call, beats }, Some((value, _))) if result_type == Type::boolean() => {
                let of_one_row = self.boolean_extreme(simple, value, beats);
                Formula { of_many_rows: Expr::new(call.clone(), [of_one_row.clone()]), of_one_row }
            }
            (AggregateFunction::Extreme { call, beats }, Some((value, _))) => {
                let merge = Merge::Extreme { beats: beats.clone() };
                let best = self.running_value(Expr::new(call.clone(), [value.clone()]), merge, result_type);
                Formula { of_one_row: best.into(), of_many_rows: Expr::new(call.clone(), [best]) }
            }
            (AggregateFunction::Sum, Some((value, of))) => {
                let count = self.count(simple);
                let sum = self.sum(value, of, count, result_type.clone());
                let of_many_rows = Expr::new(result_type.cast(&sql!("sum($1)")), [sum.clone()]);
                Formula { of_one_row: sum, of_many_rows }
            }
            (AggregateFunction::Average, Some((value, of))) => {
                let count = self.count(simple);
                let sum_and_count = [self.sum(value, of, count, result_type), count.into()];
                Formula {
                    of_one_row: Expr::new(sql!("($1 / $2)"), sum_and_count.clone()),
                    of_many_rows: Expr::new(sql!("(sum($1) / sum($2))"), sum_and_count),
                }
            }
            (&AggregateFunction::Variance { is_of_sample, is_root }, Some((value, of))) => {
                let count = self.count(simple);
                let sum = self.sum(value, of, count, result_type.clone());
                let sums = [count.into(), sum, self.sum_of_squares(value, of, result_type).into()];
                let mut formula =
                    sql!("freshet.numeric_variance($1, $2, $3, $1 - {lost})", lost = i32::from(is_of_sample));
                if is_root {
                    formula = sql!("freshet.numeric_deviation({formula})", formula);
                }
                let added_up = sums.clone().map(|sum| Expr::new(sql!("sum($1)"), [sum]));
                Formula { of_one_row: Expr::new(formula.clone(), sums), of_many_rows: Expr::new(formula, added_up) }
            }
            (AggregateFunction::Totals { call, result, of_floats }, Some((value, _))) => {
                let totals = self.totals(Expr::new(call.clone(), [value.clone()]), *of_floats);
                let added_up = Expr::new(sql!("freshet.sum_totals($1)"), [totals]);
                let formula = result_type.cast(result);
                Formula {
                    of_one_row: Expr::new(formula.clone(), [totals]),
                    of_many_rows: Expr::new(formula, [added_up]),
                }
            }
            // Only a count can lack an argument, and a dependent column has become a key.
            (AggregateFunction::Count | AggregateFunction::Dependent, _) | (_, None) => {
                let count = self.count(simple);
                let of_many_rows = Expr::new(sql!("CAST(coalesce(sum($1), 0) AS bigint)"), [count]);
                Formula { of_one_row: count.into(), of_many_rows }
            }
        }
    }

    /// The column that counts the rows whose argument is not NULL.
    fn count(&mut self, call: &Simple) -> Col {
        let Some((value, _)) = &call.argument else { return self.operator.count };
        let is_never_null = |column: Col| self.plan.is_never_null(self.operator.input, column);
        if call.is_strict && value.columns().into_iter().all(is_never_null) {
            return self.operator.count;
        }
        self.running_value(Expr::new(sql!("count($1)"), [value.clone()]), Merge::Add { finite: None }, Type::bigint())
    }

    /// The sum of one stored row's values, which is NULL if `count` says that it has none.
    fn sum(&mut self, value: &Expr, value_type: &Type, count: Col, sum_type: Type) -> Expr {
        let merge = Merge::Add { finite: test_for_finite(value_type) };
        let mut sum: Expr = self.running_value(Expr::new(sql!("sum($1)"), [value.clone()]), merge, sum_type).into();
        if has_several_scales(value_type) {
            let scales = self.totals(Expr::new(sql!("freshet.scale_totals(scale($1))"), [value.clone()]), false);
            sum = Expr::new(sql!("round($1, freshet.largest_scale($2))"), [sum, scales.into()]);
        }
        if count == self.operator.count {
            return sum;
        }
        Expr::new(sql!("CASE WHEN $1 > 0 THEN $2 END"), [count.into(), sum])
    }

    fn sum_of_squares(&mut self, value: &Expr, value_type: &Type, sum_type: Type) -> Col {
        let fits_bigint = value_type.width.is_some_and(|bytes| bytes <= size_of::<i32>());
        let wider = if fits_bigint { sql!("bigint") } else { sql!("numeric") };
        let call = Expr::new(sql!("sum(CAST($1 AS {wider}) * $1)", wider), [value.clone()]);
        self.running_value(call, Merge::Add { finite: test_for_finite(value_type) }, sum_type)
    }

    /// `bool_or` or `bool_and` of one stored row's values. A count of the true ones never needs the group's rows.
    fn boolean_extreme(&mut self, call: &Simple, value: &Expr, beats: &Sql) -> Expr {
        let count = self.count(call);
        let count_if_true = Expr::new(sql!("count(CASE WHEN $1 THEN 1 END)"), [value.clone()]);
        let true_count = self.running_value(count_if_true, Merge::Add { finite: None }, Type::bigint());
        let test = if beats.as_str() == ">" { sql!("$2 > 0") } else { sql!("$2 = $1") };
        Expr::new(sql!("CASE WHEN $1 > 0 THEN {test} END", test), [count, true_count])
    }

    fn totals(&mut self, call: Expr, of_floats: bool) -> Col {
        self.running_value(call, Merge::Totals { of_floats }, Type::image())
    }

    /// The column that holds the running value of `call`. Aggregates that need the same value share it.
    fn running_value(&mut self, call: Expr, merge: Merge, of: Type) -> Col {
        for known in &self.operator.accumulators {
            if known.call == call && *self.plan.type_of(known.column) == of {
                return known.column;
            }
        }
        let column = self.plan.column(of);
        self.operator.accumulators.push(Accumulator { column, call, merge });
        column
    }
}

fn has_several_scales(of: &Type) -> bool {
    of.class == Class::Numeric && !of.equal_is_identical
}

/// The test that `$1` is neither NaN nor an infinity, for a type that has those.
fn test_for_finite(of: &Type) -> Option<Sql> {
    match of.class {
        Class::Numeric => Some(sql!("scale($1) IS NOT NULL")),
        Class::Interval => Some(sql!("isfinite($1)")),
        _ => None,
    }
}
