//! SQL for a node's rows as they are now. It reads the sources, or the nearest tables of freshet's on the way down.
//!
//! The SQL is plain enough for the planner to flatten, so a join with a few changed rows becomes a few index searches.

use super::clauses::{as_input, columns_and, subquery, union_all};
use super::{nearest, plain, plain_loop};
use crate::physical::{Arranged, ClockUse, Method, Program};
use crate::plan::{Col, NodeId, Op};
use crate::sql::{Sql, sql};

/// A query for the node's rows.
pub fn rows(program: &Program, arranged: &Arranged, id: NodeId) -> Sql {
    let Some(state) = program.table_of(arranged, id) else { return computed(program, arranged, id) };
    let columns = Sql::list(&program.plan[id].columns);
    sql!("SELECT {columns} FROM {state}", columns, state = state.relation(sql!("stored")))
}

/// A query that computes the node's rows from its inputs. For a stored node it has all the stored columns.
pub fn computed(program: &Program, arranged: &Arranged, id: NodeId) -> Sql {
    let plan = &program.plan;
    let node = &plan[id];
    let from = |input: NodeId| as_input(&rows(program, arranged, input));
    match &program[id].method {
        Method::Constant => sql!("SELECT"),
        Method::ReadLog { source, names } => plain::scan(source, names),
        Method::RowByRow { input } | Method::FollowClock(ClockUse { input, .. }) => {
            plain::row_by_row(node, &from(*input), None)
        }
        Method::Union { inputs } => union(program, arranged, &node.columns, inputs),
        Method::InnerJoin(search) | Method::OuterJoin(search) => {
            let join = &search.join;
            plain::join(&node.columns, join, &rows(program, arranged, join.left), &rows(program, arranged, join.right))
        }
        Method::AsOf(search) => {
            let [left, right] = [search.as_of.left, search.as_of.right].map(|side| rows(program, arranged, side));
            if search.fills_by_search {
                nearest::by_search(plan, &search.as_of, Sql::list(&node.columns), &left, &right)
            } else {
                nearest::by_merge(plan, &search.as_of, &node.columns, None, &left, &right)
            }
        }
        Method::RecomputeGroups { input, aggregates } => plain::group(&input.keys, aggregates, &from(input.node)),
        Method::Accumulate { accumulate, .. } => plain::accumulate(plan, accumulate, &from(accumulate.input)),
        Method::Positions(positions, _) => plain::positions(plan, positions, &from(positions.input)),
        Method::TopK { top, .. } => plain::top_k(plan, top, &from(top.input)),
        Method::RecomputePartitions(window) => plain::window(plan, window, &from(window.input)),
        Method::RecomputeSegments(ordered) => plain::ordered_window(plan, &ordered.window, &from(ordered.window.input)),
        Method::Loop(looped) => plain_loop::rows(program, looped),
        Method::Feedback => rows(program, arranged, id),
        Method::Arrange { input } => rows(program, arranged, *input),
    }
}

/// The planner searches a branch of `UNION ALL` by index only if the branch has no `WHERE` of its own. So a branch
/// gives its conditions as the column `kept`. The filter on that stands above the union, and the planner pushes it
/// back down.
fn union(program: &Program, arranged: &Arranged, columns: &[Col], inputs: &[NodeId]) -> Sql {
    let branches = subquery(&union_with_kept(program, arranged, columns, inputs), sql!("branches"));
    sql!("SELECT {list} FROM {branches}\nWHERE kept", list = Sql::list(columns), branches)
}

fn union_with_kept(program: &Program, arranged: &Arranged, columns: &[Col], inputs: &[NodeId]) -> Sql {
    let list = columns_and(columns, [sql!("kept")]);
    let mut branches = Vec::new();
    for &input in inputs {
        let from = subquery(&rows_with_kept(program, arranged, input), sql!("branch"));
        branches.push(sql!("SELECT {list} FROM {from}", list, from));
    }
    union_all(branches)
}

/// A query for the node's rows, and maybe for others. The column `kept` is true of the node's own.
fn rows_with_kept(program: &Program, arranged: &Arranged, id: NodeId) -> Sql {
    let node = &program.plan[id];
    let select = |query: Sql, kept: Sql| {
        let list = columns_and(&node.columns, [sql!("{kept} AS kept", kept)]);
        sql!("SELECT {list} FROM {from}", list, from = as_input(&query))
    };
    let is_one_table = program[id].is_one_table && !arranged.contains(&id);
    match &node.op {
        Op::Union { inputs } if is_one_table => union_with_kept(program, arranged, &node.columns, inputs),
        Op::Map { input, .. } if is_one_table => {
            plain::row_by_row(node, &as_input(&rows_with_kept(program, arranged, *input)), Some(sql!("kept")))
        }
        Op::Filter { input, conditions } if is_one_table => {
            select(rows_with_kept(program, arranged, *input), sql!("(kept AND {test})", test = Sql::all(conditions)))
        }
        _ => select(rows(program, arranged, id), sql!("true")),
    }
}
