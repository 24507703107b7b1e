//! Tells a history when a new column got its default in every row. `ALTER TABLE` does not log each row of a large
//! source, so the history works those states out when it is refreshed.
//!
//! The note is a batch without changes, for that history alone, whose gap names the column.

use super::change;
use super::log::Log;
use super::raw::batch::Gap;
use super::read::transaction_of;
use super::replay::Unread;
use super::write::{self, LogTarget};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;

/// A column that got its default in every row.
pub struct Fill {
    pub column: String,
    /// The version and the time of that commit. `None` if the current transaction has added the column.
    pub commit: Option<(i64, Timestamp)>,
}

impl Log {
    pub fn note_filled(self, histories: &[i32], columns: &[String]) -> Result<()> {
        for &history in histories {
            let target = LogTarget { reader: Some(history), ..self.target()? };
            for column in columns {
                let reason = format!("{} gained the column {column}", self.source.described());
                write::append_gap(target, Gap { reason, column: Some(column.clone()) });
            }
        }
        Ok(())
    }
}

impl Unread<'_> {
    pub fn fills(&self) -> Result<Vec<Fill>> {
        let mut fills = Vec::new();
        self.batches_with_own(|batch| {
            let header = &batch.header;
            let transaction = transaction_of(batch);
            if header.reader == Some(self.reader)
                && let Some(column) = header.gap.as_ref().and_then(|gap| gap.column.clone())
            {
                fills.push((transaction, Fill { column, commit: None }));
            }
            // The commit is on a later batch of the same transaction.
            if let Some(commit) = header.commit {
                for (_, fill) in fills.iter_mut().filter(|(noted_by, _)| *noted_by == transaction) {
                    fill.commit = Some((change::version(header.position.era, commit.lsn), commit.at));
                }
            }
            true
        })?;
        Ok(fills.into_iter().map(|(_, fill)| fill).collect())
    }
}
