//! Gives the planner statistics for the tables that a fill has written.

use crate::catalog;
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::relation::Relation;
use crate::physical::StateTable;
use crate::profile::{self, Work};
use crate::sql::sql;

/// `ANALYZE` samples so many rows for each unit of the statistics target.
const ROWS_PER_UNIT: f64 = 300.0;
const DEFAULT_TARGET: f64 = 100.0;
const LEAST_TARGET: f64 = 10.0;

/// The share of a table's rows that is sampled.
const SHARE: f64 = 0.1;

/// The planner takes a table that was never analyzed to have at least ten pages. It would then scan a large source to
/// join it to a few stored rows.
pub fn analyze_if_small(state: &StateTable) -> Result<()> {
    const PAGES_ASSUMED: u64 = 10;
    if Relation::get(&state.table)?.pages() < PAGES_ASSUMED { analyze(state) } else { Ok(()) }
}

/// `ANALYZE` sorts a sample of 30,000 rows by each column, which takes longer than to compute so many rows. So a table
/// of up to ten times that size gets a smaller sample. Autovacuum takes the usual one later.
pub fn analyze_briefly(state: &StateTable) -> Result<()> {
    let rows = Relation::get(&state.table)?.estimated_rows();
    let target = (rows * SHARE / ROWS_PER_UNIT).max(LEAST_TARGET).round();
    let is_sampled_whole = rows <= target * ROWS_PER_UNIT;
    if is_sampled_whole || target >= DEFAULT_TARGET {
        return analyze(state);
    }
    let setting = format!("default_statistics_target={target}");
    identity::with_settings(&[setting.as_str()], || analyze(state))
}

fn analyze(state: &StateTable) -> Result<()> {
    profile::during(Work::Analyze, || catalog::execute(&sql!("ANALYZE {table}", table = state.table)))
}
