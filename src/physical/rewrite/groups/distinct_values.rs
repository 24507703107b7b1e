//! The aggregates that read a stage of counted values, which has one row for each distinct value in a group.
//!
//! `string_agg(DISTINCT status, ',')` is computed again only when a status comes or goes, and then from the few rows of
//! that stage. `mode()` is the stage's first row, by falling count.

use super::needs::{Call, Sorted, Value};
use super::part::{Part, PartInput};
use crate::physical::rewrite::accumulate::with_running_values;
use crate::plan::{Aggregate, Col, Expr, Op, Over, Plan, Ranking, SortKey, TopK};
use crate::sql::{Type, sql};

/// Each call stays as it is, with its `DISTINCT` and its `FILTER`, and reads the stage's columns.
pub fn of_distinct_values(plan: &mut Plan, input: PartInput, values: &[Value], aggregates: &[Aggregate]) -> Part {
    let (input, columns) = input.with_values(plan, values);
    let stage = with_running_values(plan, input.node, &input.keys_and(&columns), &[]);
    let mut over_stage = Vec::new();
    for aggregate in aggregates {
        let Some(call) = Call::of(aggregate) else { continue };
        let mut arguments = call.arguments.to_vec();
        let staged = (0..call.arguments.len()).filter(|&index| call.distinct_value(index).is_some());
        for (index, column) in staged.zip(&columns) {
            arguments[index] = column.into();
        }
        over_stage.push(Aggregate::opaque(aggregate.column, Expr::Sql(call.sql.clone(), arguments)));
    }
    let rows = plan.add(Op::Group { input: stage, keys: input.keys.to_vec(), aggregates: over_stage });
    Part::finished(rows, aggregates, true)
}

/// Counts the rows of the stage. A group without such rows needs the count 0, which a missing row would not give.
pub fn distinct_count(plan: &mut Plan, input: PartInput, values: &[Value], aggregates: &[Aggregate]) -> Part {
    let (input, columns) = input.with_values(plan, values);
    let stage = with_running_values(plan, input.node, &input.keys_and(&columns), &[]);
    let counts: Vec<Aggregate> = aggregates.iter().map(|aggregate| Aggregate::count(aggregate.column, None)).collect();
    let rows = with_running_values(plan, stage, input.keys, &counts);
    let or_zero = |column: Col| Aggregate::opaque(column, Expr::new(sql!("coalesce(max($1), 0)"), [column]));
    let aggregates = counts.iter().map(|count| or_zero(count.column)).collect();
    Part { rows, aggregates, is_finished: true, has_every_key: input.has_every_row }
}

/// Among values that are equally frequent, PostgreSQL takes the one that sorts first.
pub fn mode(plan: &mut Plan, input: PartInput, sorted: &Sorted, aggregates: &[Aggregate]) -> Part {
    let (input, value) = input.with_present_value(plan, &sorted.value);
    let count = plan.column(Type::bigint());
    let stage = with_running_values(plan, input.node, &input.keys_and(&[value]), &[Aggregate::count(count, None)]);
    let order = vec![
        SortKey { column: count, operator: sql!(">"), nulls_first: true },
        SortKey { column: value, operator: sorted.operator.clone(), nulls_first: sorted.nulls_first },
    ];
    let over = Over { partition: input.keys.to_vec(), order };
    let rows = plan.add(Op::TopK(TopK { input: stage, over, ranking: Ranking::RowNumber, count: 1 }));
    let call = Expr::new(sql!("freshet.any_value($1)"), [value]);
    let aggregates = aggregates.iter().map(|aggregate| Aggregate::opaque(aggregate.column, call.clone())).collect();
    Part { rows, aggregates, is_finished: false, has_every_key: input.has_every_row }
}
