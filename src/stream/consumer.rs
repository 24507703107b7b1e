//! Notes which table a stream's changes go to, so that dbt can tell when a second one would take a part of them.

use super::consume;
use crate::catalog::streams;
use crate::error::{Error, Result};
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pg::transaction::lock::LockMode;

/// The consumer is a name and not a relation, because dbt notes it before the table exists, and swaps the table.
pub fn assign(view: Relation, consumer: Option<String>, kind: Option<String>) -> Result<()> {
    transaction::check_writable("assign_stream")?;
    let stream = streams::get(view)?;
    if !consume::may_consume(view)? {
        let needs = "Naming a stream's consumer needs ownership or DELETE on it.";
        return Err(Error::StreamDenied { stream: view.to_string(), needs });
    }
    // This waits for an edit of the source. A wait for the stream's row would be a deadlock with that edit's commit.
    view.lock(LockMode::RowExclusive);
    stream.note_consumer(consumer, kind)
}
