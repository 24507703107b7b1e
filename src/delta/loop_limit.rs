//! Makes a loop give up where its recursion may have no end. See [`LoopLimit`].
//!
//! Take `WHERE id IN (SELECT id FROM tree)`, and a cycle in the tree. PostgreSQL stops once each `id` is found, and a
//! loop would go on for ever. So the refresh's loop raises an error, then that of the rebuild does, and the query is run
//! as it is written.

use super::clauses::subquery;
use super::context::RuleContext;
use super::runtime::Rows;
use crate::error::{Error, Result};
use crate::plan::{Loop, LoopLimit, NodeId, Op, Plan};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// A fill may give this many bytes of rows, and so many more for each byte of the loop's sources.
const FREE_BYTES: i64 = 8 << 20;
const BYTES_PER_SOURCE_BYTE: i64 = 32;
const MOST_FILLED_ROUNDS: i64 = 10_000;

/// A refresh may change this many rows, and so many more for each stored row. A rebuild is no slower beyond that.
const FREE_ROWS: f64 = 100_000.0;
const ROWS_PER_STORED_ROW: f64 = 10.0;
const MOST_REFRESHED_ROUNDS: usize = 1000;

/// A query for the rows of `rounds`, as the fill's reader of that CTE gets them.
pub fn all_rounds(plan: &Plan, looped: &Loop) -> Sql {
    if looped.limit == LoopLimit::None {
        return sql!("TABLE rounds");
    }
    let mut sources = BTreeSet::new();
    for id in [looped.base, looped.step].into_iter().flat_map(|input| plan.below(input)) {
        if let Op::Scan { source, .. } = &plan[id].op {
            sources.insert(i64::from(source.id));
        }
    }
    let mut allowed = vec![sql!("{bytes}", bytes = FREE_BYTES)];
    for source in sources {
        allowed.push(sql!("{factor} * {size}", factor = BYTES_PER_SOURCE_BYTE, size = size_of_table(source)));
    }
    sql!(
        "SELECT * FROM rounds\nWHERE freshet.limit_recursion(pg_catalog.pg_column_size(rounds.*), (SELECT {allowed}))",
        allowed = Sql::join(allowed, " + ")
    )
}

/// A table that is not partitioned has no partition tree.
fn size_of_table(id: i64) -> Sql {
    sql!(
        "coalesce((SELECT CAST(sum(pg_catalog.pg_relation_size(relid)) AS bigint) \
         FROM pg_catalog.pg_partition_tree('{id}')), pg_catalog.pg_relation_size('{id}'), 0)",
        id
    )
}

/// A query for the rows of `rounds`, as the fill's recursive term gets them. The first row of each counts the round.
pub fn last_round(looped: &Loop) -> Sql {
    if looped.limit != LoopLimit::SizeAndDepth {
        return sql!("TABLE rounds");
    }
    sql!(
        "SELECT * FROM {placed}\nWHERE CASE WHEN place = 1 THEN freshet.limit_recursion(1, {most}) ELSE true END",
        placed = subquery(&sql!("SELECT *, row_number() OVER () AS place FROM rounds"), sql!("placed")),
        most = MOST_FILLED_ROUNDS
    )
}

/// How far a loop has gone in one refresh.
#[derive(Default)]
pub struct Progress {
    rounds: usize,
    rows: f64,
}

impl Progress {
    /// Counts a round that has changed these rows, and raises an error if the loop is past its limit.
    pub fn add_round(&mut self, context: &RuleContext, id: NodeId, looped: &Loop, changed: &Rows) -> Result<()> {
        if looped.limit == LoopLimit::None {
            return Ok(());
        }
        self.rounds += 1;
        self.rows += changed.count as f64;
        if self.rounds > MOST_REFRESHED_ROUNDS {
            return Err(Error::LongRecursion);
        }
        if self.rows > FREE_ROWS {
            let stored = context.runtime.estimated_rows(context.program.state(id))?;
            if self.rows > FREE_ROWS + ROWS_PER_STORED_ROW * stored {
                return Err(Error::LongRecursion);
            }
        }
        Ok(())
    }
}
