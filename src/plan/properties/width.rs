//! How many columns an operator needs, against how many PostgreSQL allows.

use crate::plan::{Op, Plan};

/// A table has at most this many columns.
pub const MOST_STORED_COLUMNS: usize = 1600;

/// A select list has at most 1,664 columns, of which the rules need a few for weights, tids and ranks.
pub const MOST_SELECTED_COLUMNS: usize = 1664 - 8;

impl Plan {
    /// Whether the operator's state table, and all the SQL that refreshes it, stay within those limits. Its node
    /// passes on `outputs` columns.
    pub fn fits(&self, op: &Op, outputs: usize) -> bool {
        let width = self.available(op).len();
        if op.is_stored() && width > MOST_STORED_COLUMNS {
            return false;
        }
        let selected = match op {
            // Each running value is merged with that of the rows that came and that of the rows that went.
            Op::Accumulate(accumulate) => width + 2 * accumulate.accumulators.len(),
            Op::Map { .. } => outputs,
            _ => width,
        };
        selected <= MOST_SELECTED_COLUMNS
    }
}
