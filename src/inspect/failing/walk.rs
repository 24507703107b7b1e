//! Runs the operators of a plan from the sources up.

use super::traced::Traced;
use super::tracer::{Step, Traceable, Tracer};
use super::{groups, join, recursion, sources};
use crate::delta::plain;
use crate::error::Error;
use crate::pg::relation::Relation;
use crate::plan::{Col, Expr, Join, JoinKind, Node, NodeId, Op};
use crate::sql::{Sql, sql};

/// The rows of a node.
pub fn rows(tracer: &mut Tracer, id: NodeId) -> Traceable<Traced> {
    if let Some(known) = tracer.known.get(&id) {
        return Ok(known.clone());
    }
    let node = tracer.plan[id].clone();
    let mut traced = operator(tracer, &node)?;
    traced.values.retain(|(column, _)| node.columns.contains(column));
    if tracer.is_eager {
        tracer.force(&mut traced, &node.columns)?;
    }
    tracer.known.insert(id, traced.clone());
    Ok(traced)
}

fn operator(tracer: &mut Tracer, node: &Node) -> Traceable<Traced> {
    if let Op::Join(joined) = &node.op
        && let Some(traced) = correlated_group(tracer, joined)?
    {
        return Ok(traced);
    }
    if let Op::Loop(looped) = &node.op {
        return recursion::run(tracer, looped, rows);
    }
    let mut inputs = Vec::new();
    for input in node.op.inputs() {
        inputs.push(rows(tracer, input)?);
    }
    match &node.op {
        Op::Unit => Ok(Traced { query: sql!("SELECT"), ..Traced::default() }),
        Op::Scan { source, names } => sources::scan(tracer, Relation::new(source.id), names),
        Op::Map { .. } | Op::Arrange { .. } => {
            let mut mapped = inputs[0].clone();
            node.op
                .computed()
                .iter()
                .for_each(|(column, value)| mapped.define(*column, inputs[0].value(value.clone())));
            Ok(mapped)
        }
        Op::Filter { conditions, .. } => {
            tracer.filter(&inputs[0], conditions.iter().map(|condition| inputs[0].value(condition.clone())).collect())
        }
        Op::Expand { item, added, .. } => expand(tracer, &node.op, item, added, &inputs[0]),
        Op::Union { .. } => join::union(tracer, &node.columns, inputs),
        Op::Join(joined) => join::join(tracer, joined, inputs.remove(0), &inputs[0]),
        Op::AsOf(as_of) => join::as_of(tracer, as_of, inputs.remove(0), &inputs[0]),
        Op::Group { keys, aggregates, .. } => groups::group(tracer, keys, aggregates, inputs.remove(0)),
        Op::Window(window) => groups::window(tracer, window, inputs.remove(0)),
        Op::TopK(top) => groups::top_k(tracer, top, inputs.remove(0)),
        _ => Err(Error::internal("a plan has been rewritten").into()),
    }
}

/// A subquery with an aggregate is lowered to a left join to all its groups. PostgreSQL computes only those that an
/// outer row asks for, and so does this.
fn correlated_group(tracer: &mut Tracer, joined: &Join) -> Traceable<Option<Traced>> {
    let Op::Group { input, keys, aggregates } = tracer.plan[joined.right].op.clone() else { return Ok(None) };
    let is_key = |side: &Expr| side.as_column().is_some_and(|column| keys.contains(&column));
    let compares_key =
        |condition: &Expr| condition.as_equality().is_some_and(|(one, other)| is_key(one) != is_key(other));
    if tracer.is_eager || joined.kind != JoinKind::Left || joined.on.is_empty() || !joined.on.iter().all(compares_key) {
        return Ok(None);
    }
    let outer = rows(tracer, joined.left)?;
    let members = rows(tracer, input)?;
    let is_asked_for = Join { kind: JoinKind::Semi, ..joined.clone() };
    let members = join::join(tracer, &is_asked_for, members, &outer)?;
    let grouped = groups::group(tracer, &keys, &aggregates, members)?;
    join::join(tracer, joined, outer, &grouped).map(Some)
}

fn expand(tracer: &mut Tracer, op: &Op, item: &Expr, added: &[Col], input: &Traced) -> Traceable<Traced> {
    let op = op.clone().with_expressions(|expression| input.value(expression.clone()));
    let item = input.value(item.clone());
    let mut expanded = input.clone();
    for &column in added {
        expanded.columns.insert(column, input.origins([&item]));
        expanded.define(column, column.into());
    }
    let node = Node { op, columns: expanded.columns.keys().copied().collect() };
    let query = |from: &Sql| plain::row_by_row(&node, from, None);
    let values = vec![Expr::new(sql!("(SELECT count(*) FROM $1 AS expanded)"), [item])];
    expanded.query = tracer.run(&Step { input, query: &query, values, part: None })?;
    Ok(expanded)
}
