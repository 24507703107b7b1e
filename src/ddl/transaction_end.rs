//! Finishes a transaction's DDL when it commits, and keeps the journal in step with its savepoints.

use super::{bound_queries, columns, journal};
use crate::catalog;
use crate::error::Result;
use crate::pg::ffi::error::or_raise;
use crate::pg::relation::dropped;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, TransactionEvent};
use crate::refresh::searches;

/// Must be called after `capture::init`. The listener here then hears of a commit first, and can still log changes.
pub fn init() {
    dropped::listen(|relation| journal::edit(|journal| journal.dropped.push(relation)));
    transaction::listen(on_event);
}

fn on_event(event: TransactionEvent) {
    match event {
        TransactionEvent::Committing => or_raise(drop_unused_search_indexes()),
        TransactionEvent::Ended => drop(searches::take_tables_to_review()),
        TransactionEvent::LevelAborted { .. } | TransactionEvent::LevelCommitted { .. } => {}
    }
    match event {
        TransactionEvent::Committing if has_changed_columns() && catalog::is_installed() => {
            or_raise(snapshot::with(SnapshotKind::Latest, columns::before_commit))
        }
        _ => {
            bound_queries::on(&event);
            journal::on(event);
        }
    }
}

fn drop_unused_search_indexes() -> Result<()> {
    for table in searches::take_tables_to_review() {
        if catalog::is_installed() {
            snapshot::with(SnapshotKind::Latest, || searches::drop_unused_search_indexes(table))?;
        }
    }
    Ok(())
}

fn has_changed_columns() -> bool {
    journal::read(|journal| !journal.columns.is_empty())
}
