//! Computes `array_agg` from the first rows of each group, where the query reads no later element.
//!
//! For `(array_agg(status ORDER BY at DESC))[2]`, a top-k keeps the two latest rows. The array then has only their
//! elements, and the subscript above it stays as it is.

use super::needs::{Call, Sorted, Value};
use super::part::{Part, PartInput};
use crate::plan::{Aggregate, Expr, Op, Over, Plan, Ranking, SortKey, TopK};
use crate::sql::{Sql, Type, sql};

pub fn arrays(plan: &mut Plan, input: PartInput, order: &[Sorted], aggregates: &[Aggregate]) -> Part {
    // An element may be NULL, so a column of its own tells this part's rows from those of other parts.
    let mut values = vec![Value { expr: Expr::boolean(true), of: Type::boolean() }];
    let sorted_at: Vec<usize> = order.iter().map(|key| position_in(&mut values, key.value.clone())).collect();
    let calls = aggregates.iter().filter_map(Call::of);
    let elements_at: Vec<usize> = calls.map(|call| position_in(&mut values, call.value(0))).collect();
    let (input, columns) = input.with_values(plan, &values);
    let is_own_row = columns[0];

    let mut keys = Vec::new();
    for (key, position) in order.iter().zip(sorted_at) {
        keys.push(SortKey { column: columns[position], operator: key.operator.clone(), nulls_first: key.nulls_first });
    }
    let count = aggregates.iter().filter_map(|aggregate| plan.last_element_read(aggregate.column)).max().unwrap_or(1);
    let over = Over { partition: input.keys.to_vec(), order: keys.clone() };
    let rows = plan.add(Op::TopK(TopK { input: input.node, over, ranking: Ranking::RowNumber, count }));

    // One row needs no group to become an array, unless the group has to give a row for no input.
    if count == 1 && !input.keys.is_empty() {
        let mut outputs: Vec<_> = input.keys.iter().map(|&key| (key, key.into())).collect();
        for (aggregate, position) in aggregates.iter().zip(elements_at) {
            outputs.push((aggregate.column, Expr::new(sql!("ARRAY[$1]"), [columns[position]])));
        }
        return Part::finished(plan.project(rows, outputs), aggregates, input.has_every_row);
    }
    let mut arrays = Vec::new();
    for (aggregate, position) in aggregates.iter().zip(elements_at) {
        let arguments = [columns[position], is_own_row].into_iter().chain(keys.iter().map(|key| key.column));
        let call = sql!("array_agg($1{sorted}) FILTER (WHERE $2)", sorted = order_by(&keys, 3));
        arrays.push(Aggregate::opaque(aggregate.column, Expr::new(call, arguments)));
    }
    Part { rows, aggregates: arrays, is_finished: false, has_every_key: input.has_every_row }
}

/// Adds the value to the list, unless the list has it.
fn position_in(values: &mut Vec<Value>, value: Value) -> usize {
    if let Some(position) = values.iter().position(|known| *known == value) {
        return position;
    }
    values.push(value);
    values.len() - 1
}

/// The `ORDER BY` of an aggregate whose keys are the parameters from this number on, or nothing.
fn order_by(keys: &[SortKey], first_number: usize) -> Sql {
    if keys.is_empty() {
        return Sql::default();
    }
    let numbered =
        keys.iter().zip(first_number..).map(|(key, number)| key.template().fill(|_| Sql::parameters([number])));
    sql!(" ORDER BY {list}", list = Sql::list(numbered))
}
