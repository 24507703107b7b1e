//! A loop as an ordinary query, which is PostgreSQL's own `WITH RECURSIVE`.

use super::clauses::{as_input, columns_and, subquery, union_all};
use super::{current, derivations, loop_limit, plain};
use crate::physical::{Arranged, Program};
use crate::plan::{Col, Loop, NodeId, Op};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// A query for the rows of the loop's state table. It reads no arrangement.
pub fn rows(program: &Program, looped: &Loop) -> Sql {
    let Loop { values, level, .. } = looped;
    let base = current::rows(program, &Arranged::new(), looped.base);
    let all_rounds = loop_limit::all_rounds(&program.plan, looped);
    let last_round = loop_limit::last_round(looped);
    let Some(derivations) = looped.distinct else {
        let columns = looped.input_columns();
        let step = step_over(program, looped, &last_round);
        let terms = union_all([as_term(program, &columns, &base), as_term(program, &columns, &step)]);
        return sql!("WITH RECURSIVE rounds AS (\n{terms}\n)\n{all_rounds}", terms, all_rounds);
    };

    // A row comes after the one that it first follows from, so its position can be its level.
    let with_level = |rows: &Sql, value: Sql| {
        let further = [sql!("{value} AS {level}", value, level), sql!("true AS {shown}", shown = derivations.shown)];
        sql!("SELECT {list} FROM {rows}", list = columns_and(values, further), rows = as_input(rows))
    };
    let step = step_over(program, looped, &with_level(&last_round, sql!("CAST(0 AS bigint)")));
    let derived = union_all([
        sql!("SELECT {list} FROM {base}", list = Sql::list(looped.input_columns()), base = as_input(&base)),
        sql!(
            "SELECT {list} FROM {step}",
            list = Sql::list(looped.input_columns()),
            step = as_input(&step_over(program, looped, &sql!("TABLE numbered")))
        ),
    ]);
    let derived = sql!("SELECT *, 1 AS w FROM {derived}", derived = subquery(&derived, sql!("derived")));
    let uncounted = sql!(
        "SELECT *, 0 AS {count}, 0 AS {supports}, 0 AS {highest} FROM numbered",
        count = derivations.count,
        supports = derivations.supports,
        highest = derivations.highest
    );
    sql!(
        "WITH RECURSIVE rounds AS (\n{first}\nUNION\n{second}\n), numbered AS (\n{numbered}\n)\n{counted}",
        first = as_term(program, values, &base),
        second = as_term(program, values, &step),
        numbered = with_level(&all_rounds, sql!("row_number() OVER ()")),
        counted = derivations::added(&program.plan, looped, derivations, &uncounted, &derived)
    )
}

/// PostgreSQL wants the two terms to agree in their types' modifiers and in their collations.
fn as_term(program: &Program, columns: &[Col], query: &Sql) -> Sql {
    let typed = |&column: &Col| {
        sql!("{value} AS {column}", value = program.plan.type_of(column).cast(&column.to_sql()), column)
    };
    sql!("SELECT {list} FROM {from}", list = Sql::list(columns.iter().map(typed)), from = as_input(query))
}

/// A query for the step's rows, with those of `last_round` as its feedback. A recursive term may name its CTE only
/// once, so those rows get a name of their own.
fn step_over(program: &Program, looped: &Loop, last_round: &Sql) -> Sql {
    let inside = program.plan.inside_loop(looped.step, looped.level);
    sql!("WITH last_round AS ({last_round})\n{step}", last_round, step = node_rows(program, &inside, looped.step))
}

fn node_rows(program: &Program, inside: &BTreeSet<NodeId>, id: NodeId) -> Sql {
    if !inside.contains(&id) {
        return current::rows(program, &Arranged::new(), id);
    }
    let node = &program.plan[id];
    let rows_of = |input: NodeId| node_rows(program, inside, input);
    let select = |from: Sql| sql!("SELECT {list} FROM {from}", list = Sql::list(&node.columns), from);
    match &node.op {
        Op::Feedback { .. } => select(sql!("last_round")),
        Op::Join(join) => plain::join(&node.columns, join, &rows_of(join.left), &rows_of(join.right)),
        Op::Union { inputs } => union_all(inputs.iter().map(|&input| select(as_input(&rows_of(input))))),
        op => plain::row_by_row(node, &as_input(&rows_of(op.inputs()[0])), None),
    }
}
