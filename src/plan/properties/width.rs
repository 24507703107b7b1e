//! How many columns an operator needs, against how many PostgreSQL allows.

use crate::plan::{Op, Plan};

/// In a table.
pub const MOST_STORED_COLUMNS: usize = 1600;

/// In a select list, less a few for the weights, places and ranks that the rules add.
pub const MOST_SELECTED_COLUMNS: usize = 1664 - 8;

impl Plan {
    /// Whether the operator's store and all the SQL that refreshes it stay within those limits.
    pub fn fits(&self, op: &Op, outputs: usize) -> bool {
        let width = self.available(op).len();
        let selected = match op {
            // Each running value is merged with that of the rows that came and that of those that went.
            Op::Accumulate(tally) => width + 2 * tally.accumulators.len(),
            Op::Map { .. } => outputs,
            _ => width,
        };
        selected <= MOST_SELECTED_COLUMNS && (!op.is_stored() || width <= MOST_STORED_COLUMNS)
    }
}
