//! What this backend has read, by the counters behind `pg_stat_xact_all_tables`. They never fall within a transaction.

use super::class::Relation;
use crate::pg::ffi::{compat, list};
use pgrx::pg_sys;

/// Whether `track_counts` is on.
pub fn are_counted() -> bool {
    // SAFETY: reads a setting only.
    unsafe { pg_sys::pgstat_track_counts }
}

/// How often this backend has asked for a page of any relation. While that stays the same, no row has been read.
pub fn pages_requested() -> i64 {
    // SAFETY: reads this backend's own counters.
    let usage = unsafe { pg_sys::pgBufferUsage };
    usage.shared_blks_hit + usage.shared_blks_read + usage.local_blks_hit + usage.local_blks_read
}

impl Relation {
    /// Works like [`pages_requested`], for one table. This does not open the table, so it may have been dropped.
    pub fn pages_requested(self) -> i64 {
        self.read_counts().pages
    }

    /// The rows that scans of the table have read, and those that were fetched through its indexes.
    pub fn rows_read(self) -> i64 {
        // SAFETY: the table is open, and the result is a list of OIDs.
        let indexes = self.with_pointer(|table| unsafe { list::oids(pg_sys::RelationGetIndexList(table)) });
        let by_index: i64 =
            indexes.into_iter().filter_map(Self::from_oid).map(|index| index.read_counts().fetched).sum();
        let own = self.read_counts();
        own.returned + own.fetched + by_index
    }

    fn read_counts(self) -> compat::ReadCounts {
        // SAFETY: any OID may be asked about.
        unsafe { compat::read_counts(self.oid()) }
    }
}
