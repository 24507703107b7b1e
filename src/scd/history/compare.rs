//! Makes a history's open versions equal to the rows of its source, where the log cannot tell what has changed.

use super::layout::HistoryLayout;
use super::recorder::with_recorder;
use super::states;
use crate::catalog::definitions::Definition;
use crate::catalog::own_changes;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::rows::writer::RowCounts;
use crate::sql::sql;

/// Which of the source's rows a comparison reads.
#[derive(Clone, Copy)]
pub enum ComparedRows {
    Committed,
    WithOwnWrites,
}

/// Records how the source's rows differ from the open versions, as changes that were made at this moment.
pub fn compare(definition: &Definition, source: Relation, moment: Timestamp, seen: ComparedRows) -> Result<RowCounts> {
    let layout = HistoryLayout::new(definition, &source.stored_columns())?;
    let rows = states::source_rows(&layout, &definition.options.history()?.source());
    let moment = moment.to_sql();
    with_recorder(definition, &layout, |mut recorder| {
        match seen {
            ComparedRows::Committed => own_changes::without_own_writes(|| recorder.keep_present(&rows))?,
            ComparedRows::WithOwnWrites => recorder.keep_present(&rows)?,
        }
        recorder.finds(&states::check_keys(&layout))?;
        let has_versions = recorder.finds(&sql!("SELECT 1 FROM {table} LIMIT 1", table = layout.table))?;
        if !has_versions {
            return recorder.write_first_versions(&moment);
        }
        recorder.line_up(&states::present(&layout, &moment))?;
        recorder.write_versions()
    })
}
