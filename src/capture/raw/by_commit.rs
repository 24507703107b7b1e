//! The net change of each committed transaction.

use super::changes::Origin;
use crate::error::Result;
use crate::pg::backend::spi::Value;
use crate::pg::relation::Column;
use crate::rows::consolidate::Consolidator;
use crate::rows::row_set::RowSet;
use crate::rows::values::Values;
use pgrx::pg_sys;

/// Adds up the weights of equal rows within each commit.
pub struct ChangesByCommit(Consolidator);

impl ChangesByCommit {
    pub fn new(columns: &[Column]) -> Self {
        let column = |name: &str, of| Column {
            name: name.into(),
            is_virtual: false,
            number: 0,
            of: (of, -1, pg_sys::InvalidOid),
        };
        let commit = [column("version", pg_sys::INT8OID), column("committed_at", pg_sys::TIMESTAMPTZOID)];
        Self(Consolidator::new([columns, &commit].concat(), &[]))
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn add(&self, row: &Values, weight: i8, origin: Origin) {
        let columns = self.0.columns();
        let own = row.cells_as(&columns[..columns.len() - 2]);
        let cells = [own, &[origin.version.datum(), origin.committed_at.datum()]].concat();
        // SAFETY: the row's types have been compared, and the last two columns are the commit's.
        unsafe { self.0.add(&cells, weight) }
    }

    /// The rows that are left, with their columns and then `version`, `committed_at`, and a weight `w` of 1 or −1.
    pub fn into_rows(self) -> Result<RowSet> {
        self.0.into_rows()
    }
}
