//! The operators with several inputs. A join that fails does so on the key of one row, or on a pair of rows.

use super::origins::MOST_ROWS;
use super::search::Search;
use super::traced::{Traced, distinct};
use super::tracer::{Stop, Traceable, Tracer};
use crate::delta::clauses::{as_input, union_all};
use crate::delta::{self, plain};
use crate::plan::{AsOf, Col, Expr, Join, JoinKind, Node, Op, SortKey};
use crate::sql::{Sql, Type, sql};
use std::collections::BTreeMap;

/// How many pairs are searched, if no equality limits them.
const MOST_PAIRS: u64 = 1_000_000;

pub fn join(tracer: &mut Tracer, join: &Join, mut left: Traced, right: &Traced) -> Traceable<Traced> {
    let mut right = renamed(tracer, right);
    let mut matched = None;
    if join.kind != JoinKind::Inner {
        tracer.stop_if_found()?;
    }
    if join.kind == JoinKind::Left {
        let column = tracer.plan.column(Type::boolean());
        let list = right.list_and([sql!("true AS {column}", column)]);
        right.query = sql!("SELECT {list} FROM {right}", list, right = right.item());
        right.columns.insert(column, Vec::new());
        matched = Some(column);
    }
    let both = left.beside(&right);
    let mut on: Vec<Expr> = join.on.iter().map(|condition| both.value(condition.clone())).collect();

    let mut rows = tracer.attempt(&query(join.kind, &left, &right, &on))?;
    if rows.is_none() {
        let equalities = compute_keys(tracer, &mut on, [&mut left, &mut right])?;
        if join.kind != JoinKind::Inner {
            tracer.stop_if_found()?;
        }
        rows = tracer.attempt(&query(join.kind, &left, &right, &on))?;
        if rows.is_none() {
            blame_pairs(tracer, &left, &right, on, &equalities)?;
        }
    }

    if let Some(matched) = matched {
        for (_, value) in right.values.iter_mut().filter(|(_, value)| value.as_column().is_none()) {
            *value = Expr::new(sql!("CASE WHEN $1 THEN $2 END"), [matched.into(), value.clone()]);
        }
    }
    let mut joined = if has_right_columns(join.kind) { left.beside(&right) } else { left };
    if let JoinKind::Mark(mark) = join.kind {
        joined.columns.insert(mark, Vec::new());
        joined.define(mark, mark.into());
    }
    Ok(joined.with_query(sql!("TABLE {rows}", rows = rows.ok_or(Stop::Done)?)))
}

fn has_right_columns(kind: JoinKind) -> bool {
    matches!(kind, JoinKind::Inner | JoinKind::Left)
}

fn query(kind: JoinKind, left: &Traced, right: &Traced, on: &[Expr]) -> Sql {
    let joined = |list: Sql, kind: JoinKind| plain::joined(list, &left.query, &right.query, kind, on);
    match kind {
        JoinKind::Mark(mark) => union_all([
            joined(left.list_and([sql!("true AS {mark}", mark)]), JoinKind::Semi),
            joined(left.list_and([sql!("false")]), JoinKind::Anti),
        ]),
        _ if has_right_columns(kind) => joined(left.beside(right).list_and([]), kind),
        _ => joined(left.list_and([]), kind),
    }
}

/// The same rows under new names, since a CTE may be on both sides of a join.
fn renamed(tracer: &mut Tracer, rows: &Traced) -> Traced {
    let names: BTreeMap<Col, Col> =
        rows.columns.keys().map(|&column| (column, tracer.plan.column(tracer.plan.type_of(column).clone()))).collect();
    let rename = |columns: &[Col]| -> Vec<Col> { columns.iter().map(|column| names[column]).collect() };
    let copies: Vec<(Col, Expr)> = names.iter().map(|(&old, &new)| (old, new.into())).collect();
    let list = Sql::list(names.iter().map(|(old, new)| sql!("{old} AS {new}", old, new)));
    Traced {
        query: sql!("SELECT {list} FROM {rows}", list, rows = rows.item()),
        columns: rows.columns.iter().map(|(column, origins)| (names[column], rename(origins))).collect(),
        identity: rename(&rows.identity),
        values: rows.values.iter().map(|(column, value)| (*column, value.inline(&copies))).collect(),
    }
}

/// Computes the sides of each equality between the inputs, row by row. Gives those equalities, which cannot fail now.
fn compute_keys(tracer: &mut Tracer, on: &mut [Expr], inputs: [&mut Traced; 2]) -> Traceable<Vec<Expr>> {
    let mut equalities = Vec::new();
    for condition in on.iter_mut().filter(|condition| condition.as_equality().is_some()) {
        let Expr::Compare(comparison, sides) = condition else { continue };
        let input_of = |side: &Expr| {
            let has_all = |input: &&mut Traced| side.columns().iter().all(|column| input.columns.contains_key(column));
            inputs.iter().position(has_all).filter(|_| side.reads_row())
        };
        let (Some(first), Some(second)) = (input_of(&sides[0]), input_of(&sides[1])) else { continue };
        if first == second {
            continue;
        }
        for ((side, of), input) in sides.iter_mut().zip(&comparison.types).zip([first, second]) {
            *side = tracer.compute(inputs[input], vec![(side.clone(), of.clone())])?[0].into();
        }
        equalities.push(condition.clone());
    }
    Ok(equalities)
}

fn blame_pairs(
    tracer: &mut Tracer,
    left: &Traced,
    right: &Traced,
    on: Vec<Expr>,
    equalities: &[Expr],
) -> Traceable<()> {
    let mut left = left.clone();
    if equalities.is_empty() {
        let right_rows = tracer.desk.keep(&right.query)?;
        let most_parts =
            (MOST_PAIRS / tracer.desk.get(&right_rows)?.count().max(1)).clamp(1, MOST_ROWS as u64) as usize;
        let step = |from: &Sql| {
            plain::joined(sql!("count(*)"), &sql!("TABLE {from}", from), &right.query, JoinKind::Inner, &on)
        };
        let (rows, number) = tracer.numbered(&left.item())?;
        let parts = Search { step: &step, number, most_parts }.failing_parts(tracer.desk, &rows)?;
        let numbers = Sql::list(parts.iter().map(|part| part.number)).or(sql!("0"));
        left.query = sql!("SELECT * FROM {rows} WHERE {number} IN ({numbers})", rows, number, numbers);
    }
    // `OFFSET 0` keeps the other conditions from being tested on rows that have no match.
    let pairs = sql!("{pairs} OFFSET 0", pairs = query(JoinKind::Inner, &left, right, equalities));
    tracer.filter(&left.beside(right).with_query(pairs), on)?;
    Ok(())
}

pub fn as_of(tracer: &mut Tracer, as_of: &AsOf, mut left: Traced, right: &Traced) -> Traceable<Traced> {
    let mut right = renamed(tracer, right);
    let right_columns = tracer.plan[as_of.right].columns.clone();
    tracer.force(&mut left, &[as_of.left_keys(), vec![as_of.left_time]].concat())?;
    tracer.force(&mut right, &right_columns)?;
    tracer.stop_if_found()?;

    let both = left.beside(&right);
    let stored = |column: Col| both.value(column).as_column().unwrap_or(column);
    let mut node_like =
        |rows: &Traced| tracer.plan.push(Node { op: Op::Unit, columns: rows.columns.keys().copied().collect() });
    let as_of = AsOf {
        left: node_like(&left),
        right: node_like(&right),
        keys: as_of.keys.iter().map(|&(left, right)| (stored(left), stored(right))).collect(),
        left_time: stored(as_of.left_time),
        order: as_of.order,
        right_time: stored(as_of.right_time),
        ties: as_of.ties.iter().map(|key| SortKey { column: stored(key.column), ..key.clone() }).collect(),
    };
    let columns: Vec<Col> = both.columns.keys().copied().collect();
    let rows =
        tracer.desk.keep(&delta::as_of_by_merge(&tracer.plan, &as_of, &columns, None, &left.query, &right.query))?;
    Ok(both.with_query(sql!("TABLE {rows}", rows)))
}

/// Each branch has NULL in the origin columns of the others.
pub fn union(tracer: &mut Tracer, columns: &[Col], mut inputs: Vec<Traced>) -> Traceable<Traced> {
    let mut all = Traced::default();
    for input in &mut inputs {
        for (&column, stored) in columns.iter().zip(tracer.force(input, columns)?) {
            let origins = all.columns.entry(column).or_default();
            *origins = distinct(origins.iter().chain(&input.columns[&stored]).copied());
            all.define(column, column.into());
        }
        all.identity = distinct(all.identity.iter().chain(&input.identity).copied());
    }
    let origins = distinct(all.columns.values().flatten().chain(&all.identity).copied());
    all.columns.extend(origins.iter().map(|&origin| (origin, Vec::new())));

    let mut branches = Vec::new();
    for input in &inputs {
        let values = columns.iter().map(|&column| sql!("{value} AS {column}", value = input.value(column), column));
        let origin = |origin: &Col| match input.columns.contains_key(origin) {
            true => origin.to_sql(),
            false => sql!("CAST(NULL AS bigint) AS {origin}", origin),
        };
        let list = Sql::list(values.chain(origins.iter().map(origin)));
        branches.push(sql!("SELECT {list} FROM {input}", list, input = input.item()));
    }
    Ok(all.with_query(sql!("SELECT * FROM {branches}", branches = as_input(&union_all(branches)))))
}
