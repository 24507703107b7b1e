//! Orders transactions by their commits.

use super::state;
use pgrx::pg_sys;

/// A WAL position that no other transaction has, past the commit of every transaction that has committed.
///
/// The transaction's last record may be older than a commit that it depends on: a deferred constraint waits for
/// another transaction and then writes nothing. So it adds an empty record if others have written since.
pub fn commit_position() -> u64 {
    // SAFETY: callers have written in this transaction, so the server is no standby. The data outlives the insert.
    unsafe {
        if pg_sys::GetXLogInsertRecPtr() != state::wal_position() {
            let mut filler = 0u8;
            pg_sys::XLogBeginInsert();
            pg_sys::XLogRegisterData((&raw mut filler).cast(), 1);
            pg_sys::XLogInsert(pg_sys::RmgrIds::RM_XLOG_ID as _, pg_sys::XLOG_NOOP as _);
        }
    }
    state::wal_position()
}
