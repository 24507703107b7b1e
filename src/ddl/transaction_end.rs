//! Finishes a transaction's DDL when it commits, and keeps the journal in step with its savepoints.

use super::{bound_queries, columns, journal};
use crate::error::Result;
use crate::pg::ffi::error::or_raise;
use crate::pg::relation::dropped;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, TransactionEvent};
use crate::refresh::{altering, searches};
use crate::{capture, catalog, shards};

/// Must be called after `capture::init`. The listener here then hears of a commit first, and can still log changes.
pub fn init() {
    dropped::listen(|relation| journal::edit(|journal| journal.dropped.push(relation)));
    transaction::listen(on_event);
}

fn on_event(event: TransactionEvent) {
    match event {
        TransactionEvent::Committing => or_raise(before_commit()),
        TransactionEvent::Ended => {
            altering::forget_altered_tables();
            searches::take_tables_to_review();
            capture::hand_over_leftovers();
            shards::hand_over_loose_claims();
        }
        TransactionEvent::LevelAborted { .. } | TransactionEvent::LevelCommitted { .. } => {}
    }
    bound_queries::on(&event);
    journal::on(event);
}

fn before_commit() -> Result<()> {
    altering::lock_altered_tables()?;
    drop_unused_indexes()?;
    settle_columns()?;
    capture::tidy_before_commit()
}

/// Takes the changes of columns so far for final, so that streams get the new columns.
pub fn settle_columns() -> Result<()> {
    if has_changed_columns() && catalog::is_installed() {
        snapshot::with(SnapshotKind::Latest, columns::before_commit)?;
    }
    Ok(())
}

fn drop_unused_indexes() -> Result<()> {
    for table in searches::take_tables_to_review() {
        if catalog::is_installed() {
            snapshot::with(SnapshotKind::Latest, || searches::drop_unused_indexes(table))?;
        }
    }
    Ok(())
}

fn has_changed_columns() -> bool {
    journal::read(|journal| !journal.columns.is_empty())
}
