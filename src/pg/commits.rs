//! The net change that each transaction made.

use super::batch::Values;
use super::changes::Origin;
use super::net::Net;
use super::relation::Column;
use super::rows::Rowset;
use super::spi::Value;
use crate::base::error::Result;
use pgrx::pg_sys;

/// Must be dropped before the memory context in which it was made.
pub struct NetByCommit(Net);

impl NetByCommit {
    pub fn new(columns: &[Column]) -> Self {
        let column = |name: &str, of| Column {
            name: name.into(),
            is_virtual: false,
            number: 0,
            of: (of, -1, pg_sys::InvalidOid),
        };
        let commit = [column("version", pg_sys::INT8OID), column("committed_at", pg_sys::TIMESTAMPTZOID)];
        Self(Net::new([columns, &commit].concat(), &[]))
    }

    /// The row must have been read as the columns that were given to [`Self::new`].
    pub fn add(&self, row: &Values, weight: i8, origin: Origin) {
        let cells = [&row.0[..], &[origin.version.datum(), origin.committed_at.datum()]].concat();
        assert_eq!(cells.len(), self.0.columns.len());
        // SAFETY: a projection gives values of the types of its columns.
        unsafe { self.0.add(&cells, weight, 0) }
    }

    /// With the columns, `version`, `committed_at`, and a weight `w` of 1 or −1.
    pub fn into_rows(self) -> Result<Rowset> {
        self.0.into_rows()
    }
}
