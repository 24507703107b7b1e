//! Splits the aggregates over a join of facts to a dimension into two steps, for `totals.rs`.
//!
//! | Aggregate | Below the join | Above it |
//! |---|---|---|
//! | `count` | `count` | `sum` |
//! | `sum`, `min`, `max` | the same | the same |
//! | `avg` | `sum` and `count` | the `sum` of each, and then their quotient |
//! | an aggregate of floats | its exact totals | the sum of those, and then its result |
//! | `min`, `max` or `DISTINCT` of the dimension's values | | the same, since it ignores how often it sees a value |

use crate::plan::{Aggregate, AggregateFunction, Col, Expr, NodeId, Plan, Simple};
use crate::sql::{Type, sql};

pub struct Split<'a> {
    fact_columns: Vec<Col>,
    dimension_columns: Vec<Col>,
    /// What is computed between the join and the group.
    definitions: &'a [(Col, Expr)],
    /// Whether a row of the dimension without facts is joined to NULLs.
    pub is_padded: bool,
    /// Whether an argument below the join may raise an error. It must then not see the facts that the join drops.
    pub may_raise: bool,
    /// The aggregates below the join.
    pub partial: Vec<Aggregate>,
    /// The aggregates above the join.
    pub combining: Vec<Aggregate>,
    /// The results that are computed from those.
    pub results: Vec<(Col, Expr)>,
}

impl<'a> Split<'a> {
    pub fn new(plan: &Plan, facts: NodeId, dimension: NodeId, definitions: &'a [(Col, Expr)]) -> Self {
        Self {
            fact_columns: plan[facts].columns.clone(),
            dimension_columns: plan[dimension].columns.clone(),
            definitions,
            is_padded: false,
            may_raise: false,
            partial: Vec::new(),
            combining: Vec::new(),
            results: Vec::new(),
        }
    }

    /// Gives `None` for an aggregate that cannot be split.
    pub fn add(&mut self, plan: &mut Plan, aggregate: Aggregate) -> Option<()> {
        let result = aggregate.column;
        let mut simple = aggregate.simple.clone()?;
        if simple.function == AggregateFunction::Dependent {
            self.combining.push(aggregate);
            return Some(());
        }
        let call = aggregate.call.inline(self.definitions);
        // Only the map that computes such a value can follow the clock.
        if call.reads_clock() {
            return None;
        }
        if let Some((value, _)) = &mut simple.argument {
            let inlined = value.inline(self.definitions);
            simple.is_strict = inlined.as_column().is_some() || (simple.is_strict && inlined == *value);
            let only_renames = |column: Col| Expr::from(column).inline(self.definitions).as_column().is_some();
            simple.cannot_raise &= value.columns().into_iter().all(only_renames);
            simple.cannot_raise |= inlined.as_column().is_some();
            *value = inlined;
        }
        let ignores_copies = simple.distinct || matches!(simple.function, AggregateFunction::Extreme { .. });
        if ignores_copies && call.reads_only(&self.dimension_columns) {
            self.combining.push(Aggregate { call, simple: Some(simple), ..aggregate });
            return Some(());
        }
        if simple.distinct || !call.reads_only(&self.fact_columns) || !self.can_compute_early(&simple) {
            return None;
        }

        self.may_raise |= simple.argument.is_some() && !simple.cannot_raise;
        let result_type = plan.type_of(result).clone();
        match simple.function.clone() {
            AggregateFunction::Count => self.add_count(plan, result, simple),
            AggregateFunction::Sum => self.add_sum(plan, result, simple)?,
            AggregateFunction::Average => {
                let [sum, count] = [result_type, Type::bigint()].map(|of| plan.column(of));
                self.add_sum(plan, sum, simple.clone())?;
                self.add_count(plan, count, simple);
                self.results.push((result, Expr::new(sql!("($1 / $2)"), [sum, count])));
            }
            AggregateFunction::Extreme { call: template, .. } => {
                let partial = plan.column(result_type.clone());
                let combining = Simple::new(simple.function.clone(), Some((partial.into(), result_type)));
                self.partial.push(with_simple(partial, call, simple));
                self.combining.push(with_simple(result, Expr::new(template, [partial]), combining));
            }
            AggregateFunction::Totals { .. } => self.add_totals(plan, result, simple)?,
            AggregateFunction::Variance { .. } | AggregateFunction::Dependent => return None,
        }
        Some(())
    }

    /// Plain arithmetic is NULL on a padded row.
    fn can_compute_early(&self, simple: &Simple) -> bool {
        let Some((value, _)) = &simple.argument else { return true };
        let is_plain = simple.is_strict && value.reads_row();
        is_plain || !self.is_padded
    }

    fn add_count(&mut self, plan: &mut Plan, result: Col, simple: Simple) {
        let partial = plan.column(Type::bigint());
        let mut count = Expr::from(partial);
        if self.is_padded {
            // A padded row counts for `count(*)` alone.
            count = Expr::new(sql!("coalesce($1, $2)"), [count, Expr::integer(simple.argument.is_none().into())]);
        }
        let mut aggregate = Aggregate::count(partial, simple.argument.clone());
        aggregate.simple = Some(Simple { function: AggregateFunction::Count, ..simple });
        self.partial.push(aggregate);
        self.combining.push(sum(plan, result, Simple::new(AggregateFunction::Sum, Some((count, Type::bigint())))));
    }

    fn add_sum(&mut self, plan: &mut Plan, result: Col, simple: Simple) -> Option<()> {
        let (_, of) = simple.argument.as_ref()?;
        // If the values all have one scale, so have their sums.
        let total_type = Type { equal_is_identical: of.equal_is_identical, ..plan.type_of(result).clone() };
        let partial = plan.column(plan.type_of(result).clone());
        self.partial.push(sum(plan, partial, Simple { function: AggregateFunction::Sum, ..simple }));
        self.combining.push(sum(plan, result, Simple::new(AggregateFunction::Sum, Some((partial.into(), total_type)))));
        Some(())
    }

    /// The exact totals cross the join, so that a sum of floats is still rounded only once.
    fn add_totals(&mut self, plan: &mut Plan, column: Col, simple: Simple) -> Option<()> {
        let AggregateFunction::Totals { call, result, of_floats } = simple.function.clone() else { return None };
        let (value, _) = simple.argument.clone()?;
        let partial = plan.column(Type::image());
        let function = AggregateFunction::Totals { call: call.clone(), result: sql!("$1"), of_floats };
        self.partial.push(with_simple(partial, Expr::new(call, [value]), Simple { function, ..simple }));

        let call = sql!("freshet.sum_totals($1)");
        let whole = Expr::new(plan.type_of(column).cast(&result.fill(|_| call.clone())), [partial]);
        let function = AggregateFunction::Totals { call, result, of_floats };
        self.combining.push(with_simple(column, whole, Simple::new(function, Some((partial.into(), Type::image())))));
        Some(())
    }
}

/// A sum of the column's type.
fn sum(plan: &Plan, column: Col, simple: Simple) -> Aggregate {
    let arguments = simple.argument.iter().map(|(value, _)| value.clone());
    let call = Expr::new(plan.type_of(column).cast(&sql!("sum($1)")), arguments);
    with_simple(column, call, simple)
}

fn with_simple(column: Col, call: Expr, simple: Simple) -> Aggregate {
    Aggregate { simple: Some(simple), ..Aggregate::opaque(column, call) }
}
