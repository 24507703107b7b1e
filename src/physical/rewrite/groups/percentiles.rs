//! Computes percentiles from the values at a few ranks, which a `Positions` finds in a stage of counted values.
//!
//! Of n values, `percentile_disc(f)` is the one at the rank `ceil(f * n)`. `percentile_cont(f)` lies between the two
//! around `f * (n - 1)`, counted from 0. The arithmetic is that of PostgreSQL, in `float8`, so it rounds alike.

use super::needs::{Call, Value};
use super::part::{Part, PartInput};
use crate::physical::rewrite::running_values::counting;
use crate::plan::{Aggregate, CallKind, Expr, Op, Percentile, Plan, Positions};
use crate::sql::{Sql, Type, sql};

pub fn percentiles(plan: &mut Plan, input: PartInput, value: &Value, aggregates: &[Aggregate]) -> Part {
    let (input, value) = input.with_present_value(plan, value);
    let stage = counting(plan, input.node, &input.keys_and(&[value]));
    let mut positions = Positions {
        count: stage.count,
        input: plan.add(Op::Accumulate(stage)),
        keys: input.keys.to_vec(),
        value,
        ranks: Vec::new(),
        number: plan.column(Type::integer()),
        total: plan.column(Type::bigint()),
        before: plan.column(Type::bigint()),
    };
    let mut results = Vec::new();
    for aggregate in aggregates {
        let Some(call) = Call::of(aggregate) else { continue };
        let CallKind::Percentile(percentile) = &call.parts.kind else { continue };
        let key = &call.parts.order[0];
        let mut formula = Formula {
            ranks: &mut positions.ranks,
            is_descending: key.operator.as_str() == ">",
            sorted_type: &call.parts.types[key.index],
        };
        let result = Expr::new(formula.result(percentile), [value, positions.number, positions.total]);
        results.push(Aggregate::opaque(aggregate.column, result));
    }
    let rows = plan.add(Op::Positions(positions));
    Part { rows, aggregates: results, is_finished: false, has_every_key: input.has_every_row }
}

/// Writes one call as an aggregate over the rows of a `Positions`, and asks for the ranks that it reads. In that SQL,
/// `$1` is a row's value, `$2` the number of its rank, and `$3` the number of values in the group.
struct Formula<'a> {
    ranks: &'a mut Vec<Sql>,
    is_descending: bool,
    /// The type of the call's `ORDER BY`.
    sorted_type: &'a Type,
}

impl Formula<'_> {
    fn result(&mut self, percentile: &Percentile) -> Sql {
        let mut results = Vec::new();
        for fraction in &percentile.fractions {
            let fraction = sql!("CAST({text} AS float8)", text = Sql::literal(&format!("{fraction:?}")));
            results.push(if percentile.interpolates { self.continuous(&fraction) } else { self.discrete(&fraction) });
        }
        let list = Sql::list(results);
        if percentile.is_array { sql!("CASE WHEN max($3) > 0 THEN ARRAY[{list}] END", list) } else { list }
    }

    fn discrete(&mut self, fraction: &Sql) -> Sql {
        self.value_at(sql!("greatest(ceil({fraction} * $1), 1)", fraction))
    }

    fn continuous(&mut self, fraction: &Sql) -> Sql {
        let place = sql!("{fraction} * ($1 - 1)", fraction);
        let first = self.sorted_type.cast(&self.value_at(sql!("floor({place}) + 1", place)));
        let second = self.sorted_type.cast(&self.value_at(sql!("ceil({place}) + 1", place)));
        let share = sql!("({place} - floor({place}))", place).fill(|_| sql!("max($3)"));
        sql!(
            "CASE WHEN {share} = 0 THEN {first} ELSE ({second} - {first}) * {share} + {first} END",
            share,
            first,
            second
        )
    }

    /// The value at a rank in the call's own order. In the rank, `$1` is the number of values.
    fn value_at(&mut self, rank: Sql) -> Sql {
        let ascending = if self.is_descending { sql!("$1 + 1 - ({rank})", rank) } else { rank };
        let index = self.ranks.iter().position(|known| *known == ascending).unwrap_or(self.ranks.len());
        if index == self.ranks.len() {
            self.ranks.push(ascending);
        }
        sql!("freshet.any_value($1) FILTER (WHERE $2 = {number})", number = index + 1)
    }
}
