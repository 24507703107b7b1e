//! A source's log: a table of batches, the type of their rows, and the triggers that fill it.

use super::raw::batch::Gap;
use super::write::{self, LogTarget};
use crate::catalog::{self, logs};
use crate::error::Result;
use crate::pg::relation::Relation;
use crate::pg::relation::trigger::Timing;
use crate::sql::QualifiedName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Log {
    pub id: i32,
    pub source: Relation,
}

impl From<logs::Entry> for Log {
    fn from(entry: logs::Entry) -> Self {
        Self { id: entry.id, source: entry.source }
    }
}

impl Log {
    pub fn all() -> Result<Vec<Self>> {
        Ok(logs::all()?.into_iter().map(Self::from).collect())
    }

    /// The source's first log. A source has several only if it took the name of another while it had readers of
    /// its own.
    pub fn of(source: Relation) -> Result<Option<Self>> {
        Ok(Self::all()?.into_iter().find(|log| log.source == source))
    }

    /// The logs that a table's rows go to: its own, and those of the tables that it is a partition of.
    pub fn covering(table: Relation) -> Result<Vec<Self>> {
        Self::among(&table.lineage())
    }

    pub fn among(sources: &[Relation]) -> Result<Vec<Self>> {
        Ok(Self::all()?.into_iter().filter(|log| sources.contains(&log.source)).collect())
    }

    pub(super) fn table_name(self) -> QualifiedName {
        QualifiedName::internal(format!("log_{}", self.id))
    }

    pub(super) fn row_type_name(self) -> QualifiedName {
        QualifiedName::internal(format!("row_{}", self.id))
    }

    pub(super) fn trigger_name(self, timing: Timing) -> String {
        match timing {
            Timing::AfterEachRow => format!("freshet_capture_{}", self.id),
            Timing::BeforeTruncate => format!("freshet_truncate_{}", self.id),
        }
    }

    pub fn table(self) -> Result<Relation> {
        catalog::table(&self.table_name().name)
    }

    pub fn row_type(self) -> Result<Relation> {
        catalog::table(&self.row_type_name().name)
    }

    pub(super) fn target(self) -> Result<LogTarget> {
        Ok(LogTarget { table: self.table()?, era: catalog::era()?, reader: None })
    }

    /// Tells all readers that the log misses some changes to the source, or to one column of it. `what_happened`
    /// continues a sentence whose subject is the source.
    pub fn mark_gap(self, what_happened: &str, column: Option<&str>) {
        // In the middle of a restore there may be no table yet, and so nobody to tell.
        let Ok(target) = self.target() else { return };
        let reason = format!("{} {what_happened}", self.source.described());
        write::append_gap(target, Gap { reason, column: column.map(Into::into) });
    }

    /// Tells one stream that it can follow the log up to here only.
    pub fn mark_gap_for(self, reader: i32, reason: &str) {
        if let Ok(target) = self.target() {
            // What this transaction has changed so far comes before the gap.
            write::flush();
            write::append_gap(
                LogTarget { reader: Some(reader), ..target },
                Gap { reason: reason.into(), column: None },
            );
        }
    }
}
