//! The first rows of each partition. With S the stored rows of the keys in ΔA:
//!
//! ```text
//! new = top(S + inserted),  if no deleted row ranks among them
//! ```
//!
//! So rows that are only appended never make it read its input. Other keys are recomputed from it.

use super::linear::{union, weighted};
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::keyed::key_hash;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{NodeId, Plan, Ranking, SortKey, TopK};
use crate::sql::{Sql, sql};

pub fn over(plan: &Plan, top: &TopK, from: &Sql) -> Sql {
    let (list, count) = (Sql::list(&plan[top.input].columns), top.count);
    if top.over.partition.is_empty() && top.ranking == Ranking::RowNumber {
        let order = Sql::list(top.over.order.iter().map(SortKey::to_sql));
        let order = if top.over.order.is_empty() { order } else { sql!("ORDER BY {order} ", order) };
        return sql!("SELECT {list} FROM {from}\n{order}LIMIT {count}", list, from, order, count);
    }
    let ranked = sql!(
        "SELECT *, {call} OVER ({over}) AS position FROM {from}",
        call = top.ranking.call(),
        over = top.over.to_sql(None),
        from
    );
    sql!(
        "SELECT {list} FROM {ranked}\nWHERE position <= {count}",
        list,
        ranked = subquery(&ranked, sql!("ranked")),
        count
    )
}

pub fn refresh(engine: &mut Engine, id: NodeId, top: &TopK) -> Result<Option<Rows>> {
    let (plan, keys) = (&engine.program.plan, &top.over.partition);
    let Some(change) = engine.settled(top.input)? else { return Ok(None) };
    let Some(changed) = engine.distinct_keys(format!("keys_{id}"), keys, &change)? else { return Ok(None) };
    let old = engine.fetch(id, &changed)?;
    let ranked = engine.query(format!("ranked_{id}"), &candidates(plan, top, &old, &change))?;
    let list = Sql::list(&plan[top.input].columns);
    let mut new = vec![sql!("SELECT {list} FROM {ranked} WHERE chosen AND NOT unsure", list, ranked)];
    if let Some(unsure) =
        engine.distinct_keys(format!("unsure_{id}"), keys, &sql!("SELECT * FROM {ranked} WHERE unsure", ranked))?
    {
        let rows = subquery(&engine.rows_with_keys(top.input, keys, &unsure)?, sql!("input"));
        new.push(sql!("SELECT {list} FROM {rows}", list, rows = subquery(&over(plan, top, &rows), sql!("recomputed"))));
    }
    let new = engine.query(format!("new_{id}"), &union(new))?;
    engine.write(id, Edit::Replace { old: &old, new: &new })
}

/// The stored and changed rows that rank or tie among the first, and whether one of their key's has left.
fn candidates(plan: &Plan, top: &TopK, old: &Rows, change: &Sql) -> Sql {
    let columns = &plan[top.input].columns;
    let both = union([sql!("SELECT {list} FROM {old}", list = weighted(columns, sql!("0 AS w")), old), change.clone()]);
    let tied = if top.ranking == Ranking::RowNumber { Ranking::Rank } else { top.ranking };
    // Among tied rows, a stored one keeps its place.
    let chosen = match top.ranking {
        Ranking::RowNumber => {
            sql!("row_number() OVER ({over}) <= {count}", over = top.over.to_sql(Some(sql!("w"))), count = top.count)
        }
        _ => sql!("true"),
    };
    let ranked = sql!(
        "SELECT *, {call} OVER ({over}) AS position, {chosen} AS chosen FROM {both}",
        call = tied.call(),
        over = top.over.to_sql(None),
        chosen,
        both = subquery(&both, sql!("candidates"))
    );
    sql!(
        "SELECT *, bool_or(w < 0) OVER (PARTITION BY {key}) AS unsure FROM {ranked}\nWHERE position <= {count}",
        key = key_hash(top.over.partition.iter().map(|key| sql!("{key}", key))),
        ranked = subquery(&ranked, sql!("ranked")),
        count = top.count
    )
}
