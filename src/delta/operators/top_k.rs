//! The first rows of each partition. With S the stored rows of the keys in ΔA:
//!
//! ```text
//! new = top(S + inserted),  if no deleted row ranks among them
//! ```
//!
//! So rows that are only appended never make the rule read its input. Other keys get their first rows from a search.
//!
//! Take the two highest of a partition, stored as 9 and 7. A new 8 replaces the 7, and a deleted 3 changes nothing.
//! A deleted 9 marks the partition `unsure`, because only the input has the row that moves up.

use crate::delta::clauses::{key_hash, subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::keyed::{self, KeyRows};
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::physical::Search;
use crate::plan::{NodeId, Plan, Ranking, TopK};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, top: &TopK, input: &Search) -> Result<NodeChange> {
    let plan = context.plan;
    context.compute_change(input.node)?;
    let Some(change) = context.change(input.node) else { return Ok(NodeChange::None) };
    let Some(keys) = keyed::changed_keys(context, id, &input.equal, &change)? else { return Ok(NodeChange::None) };
    let old = context.stored_rows(id, &keys)?;
    let ranked = context.query(format!("ranked_{id}"), &ranked_candidates(plan, top, &old, &change))?;

    let list = Sql::list(&plan[input.node].columns);
    let mut parts = vec![sql!("SELECT {list} FROM {ranked} WHERE chosen AND NOT unsure", list, ranked)];
    if let Some(unsure) = keyed::unsure_keys(context, id, &input.equal, &ranked)? {
        parts.push(keyed::for_each_key(context, input, &unsure, |rows| first_rows(top, &list, rows))?);
    }
    let new = context.query(format!("new_{id}"), &union_all(parts))?;
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// A query for the first rows of one partition, which reads no further.
fn first_rows(top: &TopK, list: &Sql, rows: &KeyRows) -> Sql {
    let count = top.count;
    let partition = sql!("SELECT {list} FROM {from} WHERE {same}", list, from = rows.from, same = rows.same_key);
    if top.over.order.is_empty() {
        let all_tie = top.ranking != Ranking::RowNumber;
        return if all_tie { partition } else { sql!("{partition} LIMIT {count}", partition, count) };
    }
    let sorted = sql!("{partition}\nORDER BY {keys}", partition, keys = rows.order_by(&top.over.order));
    match top.ranking {
        Ranking::RowNumber => sql!("{sorted} LIMIT {count}", sorted, count),
        Ranking::Rank => sql!("{sorted} FETCH FIRST {count} ROWS WITH TIES", sorted, count),
        Ranking::DenseRank => {
            // PostgreSQL stops at the first row past the count. A limit that the planner cannot see, and that is none,
            // makes it read the index in order and not sort the partition.
            let input = subquery(&sql!("{sorted} LIMIT (SELECT CAST(NULL AS bigint))", sorted), sql!("input"));
            let keys = rows.order_by(&top.over.order);
            let ranked = sql!("SELECT *, dense_rank() OVER (ORDER BY {keys}) AS position FROM {input}", keys, input);
            let ranked = subquery(&ranked, sql!("ranked"));
            sql!("SELECT {list} FROM {ranked} WHERE position <= {count}", list, ranked, count)
        }
    }
}

/// A query for the stored and changed rows that rank or tie among the first. The column `chosen` says whether a row
/// is among the first, and `unsure` whether any of these rows of its partition was deleted.
fn ranked_candidates(plan: &Plan, top: &TopK, old: &Rows, change: &Sql) -> Sql {
    let stored = sql!("SELECT {list} FROM {old}", list = weighted(&plan[top.input].columns, sql!("0 AS w")), old);
    let candidates = subquery(&union_all([stored, change.clone()]), sql!("candidates"));

    // A deleted row that ties with the last stored row may be that row, so tied rows must get the same position.
    let mut ranking = top.ranking;
    let mut chosen = sql!("true");
    if top.ranking == Ranking::RowNumber {
        ranking = Ranking::Rank;
        // Stored rows have the weight 0 and new rows 1, so among tied rows a stored one keeps its place.
        let over = top.over.to_sql(Some(sql!("w")));
        chosen = sql!("row_number() OVER ({over}) <= {count}", over, count = top.count);
    }
    let ranked = sql!(
        "SELECT *, {call} OVER ({over}) AS position, {chosen} AS chosen FROM {candidates}",
        call = ranking.call(),
        over = top.over.to_sql(None),
        chosen,
        candidates
    );
    sql!(
        "SELECT *, bool_or(w < 0) OVER (PARTITION BY {key}) AS unsure FROM {ranked}\nWHERE position <= {count}",
        key = key_hash(top.over.partition.iter().map(|key| key.to_sql())),
        ranked = subquery(&ranked, sql!("ranked")),
        count = top.count
    )
}
