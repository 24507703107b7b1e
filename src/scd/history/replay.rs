//! Records the states that other transactions have committed since the history's frontier.

use super::layout::HistoryLayout;
use super::recorder::{Recorder, sum, with_recorder};
use super::{repair, states};
use crate::capture::raw::by_commit::ChangesByCommit;
use crate::capture::{Log, Unread};
use crate::catalog::builder_options::HistoryOptions;
use crate::catalog::definitions::Definition;
use crate::catalog::readers::{self, Subscription};
use crate::catalog::{self, own_changes};
use crate::error::Result;
use crate::frontier::{Era, Frontier, Position, Snapshot, Xid};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction::{self, snapshot};
use crate::profile::{self, Work};
use crate::rows::writer::RowCounts;
use crate::scd::columns;
use crate::sql::sql;

#[derive(Default)]
pub struct Replayed {
    pub changes: u64,
    pub written: RowCounts,
    /// Why some states could not be recorded.
    pub skipped: Option<String>,
}

/// Writes the versions under the active snapshot. The caller then moves the frontier, by [`pass_committed`].
pub fn replay(definition: &Definition, subscription: &Subscription, frontier: &Frontier) -> Result<Replayed> {
    let log = Log::from(subscription.log);
    let followed = followed_columns(definition.table, subscription);
    if let Some(column) = unreadable_column(log, frontier, &followed)? {
        let skipped = format!("{} has changed its column {column}", log.source.described());
        return Ok(Replayed { skipped: Some(skipped), ..Replayed::default() });
    }
    let options = definition.options.history()?;
    let layout = HistoryLayout::new(definition, &followed)?;
    let reader = LogReader::new(log, &layout, &followed);
    let rest_of_creator = rest_of_creator(options, frontier)?;
    let has_gap = || -> Result<bool> { Ok(log.backlog(frontier, &subscription.columns)?.gap.is_some()) };
    // A new column with a default has filled every row, and the log does not have those rows. They are worked out
    // from the rows that the source has now, which say nothing of earlier rows if the log has a gap.
    let fills = Unread { log, reader: definition.id, frontier }.fills()?;
    let has_fills =
        fills.iter().any(|fill| fill.commit.is_some()) && log.source.name()? == options.source() && !has_gap()?;

    with_recorder(definition, &layout, |mut recorder| {
        let mut corrected = RowCounts::default();
        if let Some(frontier) = &rest_of_creator
            && reader.keep_changes(&mut recorder, frontier)? > 0
        {
            corrected = recorder.correct_open_versions()?;
        }
        let changes = reader.keep_changes(&mut recorder, frontier)?;
        if changes == 0 && !has_fills {
            return Ok(Replayed::default());
        }
        if has_fills {
            let rows = states::source_rows(&layout, &options.source());
            own_changes::without_own_writes(|| recorder.keep_present(&rows))?;
            recorder.keep("states", &states::logged(&layout))?;
            recorder.line_up(&repair::with_filled_states(&layout, &fills))?;
        } else {
            recorder.line_up(&states::logged(&layout))?;
        }
        let mut skipped = None;
        if recorder.finds(&sql!("SELECT 1 FROM timeline WHERE NOT sound LIMIT 1"))? {
            recorder.line_up(&repair::repaired_states(&layout, has_gap()?))?;
            skipped = Some(format!("a key of {} was NULL or in two rows", log.source.described()));
        }
        Ok(Replayed { changes, written: sum(corrected, recorder.write_versions()?), skipped })
    })
}

/// Moves the frontier past all that the active snapshot sees as committed. This transaction's changes stay unread.
pub fn pass_committed(table: Relation, frontier: &Frontier) -> Result<()> {
    let passed = frontier.past_committed(catalog::era()?, transaction::xid(), snapshot::active());
    readers::set_frontier(table, Some(&passed))
}

/// The source's columns that the history has, and has subscribed to.
fn followed_columns(table: Relation, subscription: &Subscription) -> Vec<Column> {
    let own = columns::names(&table.columns());
    let mut followed = subscription.log.source.stored_columns();
    followed.retain(|column| subscription.columns.contains(&column.name) && own.contains(&column.name));
    followed
}

/// The name of a column whose values some of the unread changes lack.
fn unreadable_column(log: Log, frontier: &Frontier, followed: &[Column]) -> Result<Option<String>> {
    let logged = log.columns()?;
    let lost = log.lost_columns(frontier)?;
    Ok(columns::names(followed).into_iter().find(|name| !logged.contains(name) || lost.contains(name)))
}

struct LogReader {
    log: Log,
    /// The history's id.
    reader: i32,
    /// The source's columns, in the order of the history's.
    columns: Vec<Column>,
    /// The same columns, under the names that the queries have for them.
    aliased: Vec<Column>,
}

impl LogReader {
    fn new(log: Log, layout: &HistoryLayout, followed: &[Column]) -> Self {
        let mut reader = Self { log, reader: layout.id, columns: Vec::new(), aliased: Vec::new() };
        for field in layout.followed() {
            if let Some(column) = columns::named(followed, &field.name) {
                reader.columns.push(column.clone());
                reader.aliased.push(column.named(field.alias.as_str()));
            }
        }
        reader
    }

    /// Keeps the net change of each commit after the frontier as `changes`, and tells how many rows that has.
    fn keep_changes(&self, recorder: &mut Recorder, frontier: &Frontier) -> Result<u64> {
        let changes = ChangesByCommit::new(&self.aliased);
        let unread = Unread { log: self.log, reader: self.reader, frontier };
        let mut logged = 0;
        let rows = profile::during(Work::Changes, || {
            unread.replay(&self.columns, |operation, origin, row| {
                logged += 1;
                changes.add(row, operation.weight(), origin);
                Ok(())
            })?;
            changes.into_rows()
        })?;
        profile::note(Work::Changes, |figures| {
            figures.rows_in = Some(logged);
            figures.rows_out = Some(rows.count());
        });
        recorder.workspace.add("changes", rows)
    }
}

/// The form in which `loaded_by` stores a transaction.
pub fn transaction_name(era: Era, xid: Xid) -> String {
    format!("{era} {xid}")
}

/// Whether the first versions may hold writes that this transaction had yet to commit.
pub fn is_loaded_by(options: &HistoryOptions, era: Era, xid: Xid) -> bool {
    options.loaded_by == Some(transaction_name(era, xid))
}

/// The first versions may hold writes that the creating transaction went on to change, and so never committed.
/// If its later changes are still unread, this gives a frontier that has only those ahead.
fn rest_of_creator(options: &HistoryOptions, frontier: &Frontier) -> Result<Option<Frontier>> {
    let Position { era, xid, .. } = frontier.reader;
    if !is_loaded_by(options, era, xid) || era != catalog::era()? {
        return Ok(None);
    }
    let past_all_others = Snapshot::new(i64::MAX as Xid, []);
    Ok(Some(Frontier { reader: frontier.reader, snapshot: past_all_others }))
}
