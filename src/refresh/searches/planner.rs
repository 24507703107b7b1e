//! Asks PostgreSQL's planner whether a search has an index.
//!
//! The planner knows all that could decide it: expressions, predicates, collations, partitions, and how many rows an
//! index on only some of the columns would leave. With the costs below, the cost of its plan is the number of rows and
//! index entries that the search reads.

use crate::error::{Error, Result};
use crate::pg::backend::{identity, spi};
use crate::sql::Sql;
use serde::Deserialize;

const COSTS_IN_ROWS: [&str; 12] = [
    "cpu_tuple_cost=1",
    "cpu_index_tuple_cost=1",
    "cpu_operator_cost=0",
    "seq_page_cost=0",
    "random_page_cost=0",
    "enable_seqscan=off",
    "enable_indexscan=on",
    "enable_bitmapscan=on",
    "enable_nestloop=on",
    "enable_sort=on",
    "max_parallel_workers_per_gather=0",
    "jit=off",
];

/// A search may read this many rows and index entries in vain, and so many more for each row that it finds.
const FIXED_ALLOWANCE: f64 = 100.0;
const ALLOWANCE_PER_ROW: f64 = 8.0;

#[derive(Deserialize)]
struct Explained {
    #[serde(rename = "Plan")]
    plan: Estimate,
}

#[derive(Deserialize)]
struct Estimate {
    #[serde(rename = "Total Cost")]
    cost: f64,
    #[serde(rename = "Plan Rows")]
    rows: f64,
}

/// What the search reads, as a share of what it may read. Above 1, it needs another index.
pub fn share_of_allowance(probe: &Sql) -> Result<f64> {
    let text = identity::with_settings(&COSTS_IN_ROWS, || spi::explain(probe))?;
    // A scan reads every row also for a value that no row has.
    if text.contains(r#""Node Type": "Seq Scan""#) {
        return Ok(f64::INFINITY);
    }
    let [Explained { plan }] = serde_json::from_str(&text).map_err(|error| Error::internal(error.to_string()))?;
    Ok(plan.cost / (FIXED_ALLOWANCE + ALLOWANCE_PER_ROW * plan.rows))
}
