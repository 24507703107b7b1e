//! A fragment of a plan as the query that one shard keeps. `plan/split/` decides what a fragment is.

use super::clauses::{as_input, union_all};
use super::plain;
use crate::plan::{Col, NodeId, Op, Plan, Source};
use crate::sql::{Sql, sql};

/// Gives a query for each part of a source that the shard has, with these columns under the plan's names.
pub type Parts<'a> = dyn FnMut(&Source, &[(Col, String)]) -> Vec<Sql> + 'a;

/// A query for the node's rows on the shard. `None` if the shard has none of its sources.
pub fn query(plan: &Plan, id: NodeId, parts: &mut Parts) -> Option<Sql> {
    let node = &plan[id];
    let only_own_columns =
        |rows: Sql| sql!("SELECT {list} FROM {from}", list = Sql::list(&node.columns), from = as_input(&rows));
    let branches = match &node.op {
        Op::Scan { source, names } => parts(source, names),
        Op::Union { inputs } => {
            inputs.iter().filter_map(|&input| query(plan, input, parts)).map(only_own_columns).collect()
        }
        Op::Filter { input, .. } | Op::Map { input, .. } => {
            vec![plain::row_by_row(node, &as_input(&query(plan, *input, parts)?), None)]
        }
        Op::Join(join) => {
            vec![plain::join(&node.columns, join, &query(plan, join.left, parts)?, &query(plan, join.right, parts)?)]
        }
        Op::Group { input, keys, aggregates } => {
            let groups = plain::group(keys, aggregates, &as_input(&query(plan, *input, parts)?));
            vec![if node.columns == plan.available(&node.op) { groups } else { only_own_columns(groups) }]
        }
        Op::TopK(top) => vec![plain::top_k(plan, top, &as_input(&query(plan, top.input, parts)?))],
        _ => Vec::new(),
    };
    if branches.is_empty() { None } else { Some(union_all(branches)) }
}
