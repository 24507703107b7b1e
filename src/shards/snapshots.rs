//! What a transaction knows of its snapshots on other servers.
//!
//! postgres_fdw takes one at its first query on a server, and keeps it until the transaction ends, even under
//! `READ COMMITTED`. Say that a transaction reads a foreign table at 10:00, and refreshes a table over it at 10:05. The
//! refresh then sees the rows of 10:00. If another has refreshed the table at 10:03, it would take the table back in time.

use crate::catalog::foreign_servers;
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::lock::LockMode;
use crate::sql::QualifiedName;
use std::cell::RefCell;

struct Known {
    transaction_start: Timestamp,
    /// The last time at which the transaction was seen to have no snapshot on another server.
    unused_at: Timestamp,
    shard_ahead: Option<String>,
}

thread_local! {
    static KNOWN: RefCell<Option<Known>> = const { RefCell::new(None) };
}

fn with_known<T>(work: impl FnOnce(&mut Known) -> T) -> T {
    let transaction_start = Timestamp::transaction_start();
    KNOWN.with_borrow_mut(|known| {
        known.take_if(|known| known.transaction_start != transaction_start);
        work(known.get_or_insert(Known { transaction_start, unused_at: transaction_start, shard_ahead: None }))
    })
}

/// If this transaction may have a snapshot on another server, a time that is no later than that.
pub fn oldest_snapshot() -> Result<Option<Timestamp>> {
    let tables = foreign_tables()?;
    let modes = [LockMode::AccessShare, LockMode::RowShare, LockMode::RowExclusive];
    if tables.iter().any(|table| modes.iter().any(|&mode| table.is_locked_by_me(mode))) {
        return Ok(Some(with_known(|known| known.unused_at)));
    }
    with_known(|known| known.unused_at = Timestamp::now());
    Ok(None)
}

/// Those of postgres_fdw. Each call of `refresh` asks, so a database without any is spared the query.
fn foreign_tables() -> Result<Vec<Relation>> {
    let pg_foreign_table = Relation::get(&QualifiedName::new("pg_catalog", "pg_foreign_table"))?;
    if spi::scan(pg_foreign_table, |_| Ok(()))?.is_empty() {
        return Ok(Vec::new());
    }
    foreign_servers::tables()
}

/// For a shard that has filled a fragment from later rows than this transaction's queries see there.
pub fn note_shard_ahead(server: &str) {
    with_known(|known| known.shard_ahead = Some(server.into()));
}

pub fn shard_ahead() -> Option<String> {
    with_known(|known| known.shard_ahead.clone())
}
