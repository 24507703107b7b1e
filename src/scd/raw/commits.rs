//! What has been committed: the net change of each transaction, and a table without this transaction's writes.

use crate::capture::raw::changes::Origin;
use crate::error::Result;
use crate::pg::backend::spi::Value;
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::lock::LockMode;
use crate::rows::consolidate::Consolidator;
use crate::rows::row_set::RowSet;
use crate::rows::values::Values;
use pgrx::pg_sys;

/// Runs `work` under the active snapshot, without what this transaction has written. A table that this
/// transaction has truncated or rewritten looks empty.
pub fn without_own_writes<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the snapshot that is changed is a new copy, and is the one that is popped.
    unsafe {
        pg_sys::PushCopiedSnapshot(pg_sys::GetActiveSnapshot());
        // A snapshot sees the commands of its own transaction that come before this one.
        (*pg_sys::GetActiveSnapshot()).curcid = 0;
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

impl Relation {
    /// False only if this transaction has changed no row of the table or of its partitions.
    pub fn may_have_own_writes(self) -> bool {
        self.is_locked_here(LockMode::RowExclusive) || self.may_have_own_ddl()
    }

    /// False only if this transaction has not created, truncated or reshaped the table or one of its partitions.
    pub fn may_have_own_ddl(self) -> bool {
        self.is_locked_here(LockMode::AccessExclusive)
    }

    fn is_locked_here(self, mode: LockMode) -> bool {
        self.tree().into_iter().any(|part| {
            // SAFETY: the relation is open.
            part.with(|relation| unsafe {
                pg_sys::CheckRelationLockedByMe(std::ptr::from_ref(relation).cast_mut(), mode as i32, false)
            })
        })
    }
}

pub struct NetByCommit(Consolidator);

impl NetByCommit {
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

    /// With the columns, `version`, `committed_at`, and a weight `w` of 1 or −1.
    pub fn into_rows(self) -> Result<RowSet> {
        self.0.into_rows()
    }
}
