//! Keeps a log and its subscriptions in step with the columns of its source.
//!
//! A log goes by the names of columns. So the question after each command is whether a name still stands for the same
//! values. If it does, the pending changes stay as they are. If not, the readers of that name are outdated. One
//! command may not tell, so the log keeps a dropped column's values until the commit, in case another column takes
//! its place.
//!
//! Example: dbt widens `qty` by adding `tmp`, copying the values, dropping `qty` and renaming `tmp` to `qty`. Before
//! the drop, `tmp` is found to be a copy. So at the rename it takes over the pending values of the old `qty`, and
//! streams carry on.

use super::journal::{self, LostColumn};
use super::raw::DroppedColumn;
use super::subscribers::{self, streams_on};
use crate::capture::{self, Log, LogPoint};
use crate::catalog::readers;
use crate::catalog::streams::Stream;
use crate::error::Result;
use crate::pg::relation::Column;
use crate::pg::transaction;
use crate::stream::{self, FollowStage};

/// The columns for which the log has NULL in all that it holds.
#[derive(Default)]
pub struct Unlogged {
    /// New columns, if a stream or a history follows them.
    pub gained: Vec<Column>,
    /// Names that stand for other values now.
    pub replaced: Vec<String>,
}

/// For before a command that retypes, renames or drops columns.
pub fn before_loss(log: Log, dropped: &[DroppedColumn]) -> Result<()> {
    subscribers::catch_up_histories(log)?;
    let columns = log.source.columns();
    let gained = journal::edit_columns(log, |notes| notes.gained.clone());
    for old in columns.iter().filter(|column| dropped.iter().any(|dropped| dropped.name == column.name)) {
        for new in &columns {
            let may_be_copy = gained.iter().any(|gained| gained.is(new)) && old.widens_to(new);
            if may_be_copy && !log.source.has_row(&[&old.name, &new.name], |has_value| has_value[0] && !has_value[1]) {
                journal::edit_columns(log, |notes| notes.copies.push((old.name.clone(), new.clone())));
            }
        }
    }
    Ok(())
}

/// For before columns go in a command that does not name them. The readers must be locked.
pub fn before_vanishing(log: Log, columns: &[Column]) -> Result<()> {
    let held = log.held_columns();
    for column in columns.iter().filter(|column| held.contains(&column.name)) {
        lose(log, column)?;
    }
    Ok(())
}

/// Makes the log fit the columns that its source has now, where it had `before`. `keeps_values` is asked of an old
/// and a new column of one name.
pub fn adapt(log: Log, before: &[Column], keeps_values: impl Fn(&Column, &Column) -> bool) -> Result<Unlogged> {
    let mut unlogged = Unlogged::default();
    if log.table().is_err() {
        return Ok(unlogged);
    }
    let after = log.source.stored_columns();
    let held = log.held_columns();
    let mut new_attributes = Vec::new();

    for old in before.iter().filter(|old| held.contains(&old.name)) {
        match after.iter().find(|new| new.name == old.name) {
            None => lose(log, old)?,
            Some(new) if old.widens_to(new) && keeps_values(old, new) => {
                if old.declared_type() != new.declared_type() {
                    outdate_tables(log, &new.name, readers::WIDENED)?;
                }
                if !old.is_stored_as(new) {
                    log.retire_column(&old.name)?;
                    new_attributes.push(new.clone());
                }
            }
            Some(new) => {
                outdate_all_readers(log, &new.name)?;
                new_attributes.push(new.clone());
                unlogged.replaced.push(new.name.clone());
            }
        }
    }
    let now = capture::log_point_now()?;
    let replaced: Vec<(String, LogPoint)> = unlogged.replaced.iter().map(|name| (name.clone(), now)).collect();
    discard(log, &replaced)?;

    let is_followed = readers::any_needs_every_change(log.id)?;
    let has_snapshot = subscribers::has_snapshot(log)?;
    for new in after.into_iter().filter(|new| !before.iter().any(|old| old.name == new.name)) {
        // Writers are locked out now. Left to the refresh that needs the column, they would have to wait for that.
        if is_followed || has_snapshot || was_lost(log, &new.name) {
            gain(log, &new)?;
            new_attributes.push(new.clone());
        }
        if is_followed {
            unlogged.gained.push(new);
        }
    }
    log.add_columns(&new_attributes)?;

    // Even empty notes have the log visited again before the commit.
    journal::edit_columns(log, |_| ());
    retype_streams(log)?;
    Ok(unlogged)
}

fn retype_streams(log: Log) -> Result<()> {
    for stream in streams_on(log)? {
        stream::follow_columns(stream, FollowStage::AfterCommand)?;
    }
    Ok(())
}

fn column_changed(name: &str) -> String {
    format!("has lost or changed its column {name}")
}

/// For a column that is gone, or has equal values of another type. A stream or a history can follow that.
fn outdate_tables(log: Log, name: &String, reason: &str) -> Result<()> {
    for subscription in readers::subscriptions_to(log.id)? {
        if subscription.columns.contains(name) && !subscription.needs_every_change {
            readers::outdate(subscription.reader, log.id, reason)?;
        }
    }
    Ok(())
}

/// For a name that stands for other values now.
fn outdate_all_readers(log: Log, name: &String) -> Result<()> {
    if journal::edit_columns(log, |notes| notes.has_lagging_history) {
        log.mark_gap(&column_changed(name), Some(name));
    }
    subscribers::outdate(log, &column_changed(name), |reader| reader.columns.contains(name))
}

/// Whether this transaction has dropped a logged column of that name.
fn was_lost(log: Log, name: &String) -> bool {
    journal::edit_columns(log, |notes| notes.lost.iter().any(|lost| lost.column.name == *name))
}

fn lose(log: Log, old: &Column) -> Result<()> {
    outdate_tables(log, &old.name, &format!("{} {}", log.source.described(), column_changed(&old.name)))?;
    subscribers::edit_columns(log, |reader| reader.columns.retain(|name| *name != old.name))?;
    log.retire_column(&old.name)?;
    let lost_at = capture::log_point_now()?;
    // The next command may drop a type of the user's, so the log cannot keep such an attribute until the commit.
    let has_values = old.has_builtin_type();
    if !has_values {
        discard(log, &[(old.name.clone(), lost_at)])?;
    }
    journal::edit_columns(log, |notes| notes.lost.push(LostColumn { column: old.clone(), lost_at, has_values }));
    Ok(())
}

/// Takes these columns out of the log. The values that a stream has yet to deliver stay, under other names.
fn discard(log: Log, columns: &[(String, LogPoint)]) -> Result<()> {
    let names: Vec<String> = columns.iter().map(|(name, _)| name.clone()).collect();
    let names = log.columns_with_values(&names);
    if names.is_empty() {
        return Ok(());
    }
    let mut set_aside = Vec::new();
    for (name, lost_at) in columns.iter().filter(|(name, _)| names.contains(name)) {
        set_aside.push((name.clone(), stream::name_for_kept_values(*lost_at)?));
    }
    let mut kept = Vec::new();
    for stream in streams_on(log)? {
        kept.extend(stream::keep_pending_values(stream, &set_aside)?);
    }
    set_aside.retain(|(name, _)| kept.contains(name));
    log.set_aside(&set_aside)?;
    log.remove_columns(&names)
}

/// Subscribes the streams and histories to a new column. The caller adds the attribute.
fn gain(log: Log, new: &Column) -> Result<()> {
    let is_replacement = take_name(log, new)?;
    subscribers::edit_columns(log, |reader| {
        reader.columns.retain(|name| *name != new.name);
        if reader.needs_every_change {
            reader.columns.push(new.name.clone());
        }
    })?;
    if is_replacement {
        outdate_all_readers(log, &new.name)?;
    }
    Ok(())
}

/// A column has got a name, which another may have had earlier in this transaction. The column takes over the pending
/// values of that one if it is a copy of it. Tells whether the name stands for other values now.
fn take_name(log: Log, new: &Column) -> Result<bool> {
    let notes = journal::edit_columns(log, |notes| {
        let before = notes.clone();
        notes.lost.retain(|lost| lost.column.name != new.name);
        notes.copies.retain(|(original, _)| *original != new.name);
        before
    });
    let Some(lost) = notes.lost.iter().find(|lost| lost.column.name == new.name) else {
        discard(log, &[(new.name.clone(), capture::log_point_now()?)])?;
        let earlier_holder = notes.renamed.iter().find(|old| old.name == new.name);
        return Ok(earlier_holder.is_some_and(|old| !old.is(new)));
    };
    let is_copy = notes.copies.iter().any(|(original, copy)| *original == new.name && copy.is(new));
    if lost.has_values && lost.column.widens_to(new) && (is_copy || log.source.is_empty()) {
        return Ok(false);
    }
    discard(log, &[(new.name.clone(), lost.lost_at)])?;
    Ok(true)
}

pub fn follow_rename(log: Log, from: &String, to: &String) -> Result<()> {
    let Some(new) = log.source.columns().into_iter().find(|column| column.name == *to) else { return Ok(()) };
    let takes_lost_name = was_lost(log, to);
    // The readers of the lost column will need this one, and writers are locked out now.
    if takes_lost_name && !new.is_virtual && !log.held_columns().contains(from) {
        log.add_columns(&[new.named(from)])?;
    }
    let is_replacement = take_name(log, &new)?;
    journal::edit_columns(log, |notes| {
        let is_unused_name = !takes_lost_name && notes.renamed.iter().all(|old| old.name != *to);
        if !notes.temporary_names.contains(from) {
            notes.renamed.push(new.named(from));
        }
        notes.temporary_names.retain(|name| name != from);
        if is_unused_name {
            notes.temporary_names.push(to.clone());
        }
    });

    log.rename_column(from, to)?;
    subscribers::edit_columns(log, |reader| {
        for name in reader.columns.iter_mut().filter(|name| *name == from) {
            name.clone_from(to);
        }
    })?;
    if is_replacement {
        outdate_all_readers(log, to)?;
    }
    for stream in streams_on(log)? {
        stream::rename_column(stream, from, to)?;
    }
    retype_streams(log)
}

/// No column will take the place of a dropped one any more, and the new columns are there to stay.
pub fn before_commit() -> Result<()> {
    let changed = journal::edit(|journal| std::mem::take(&mut journal.columns));
    for log in Log::all()? {
        let Some(notes) = changed.get(&log.id) else { continue };
        let held = log.held_columns();
        let gone = notes.lost.iter().filter(|lost| !held.contains(&lost.column.name));
        let gone: Vec<(String, LogPoint)> = gone.map(|lost| (lost.column.name.clone(), lost.lost_at)).collect();
        discard(log, &gone)?;
        for stream in streams_on(log)? {
            give_new_columns(stream)?;
        }
        let shown: Vec<String> = streams_on(log)?.into_iter().flat_map(|stream| stream.columns).collect();
        log.remove_superseded_except(&shown)?;
    }
    Ok(())
}

/// A stream keeps the columns that its source has lost, so it can reach PostgreSQL's limit first.
fn give_new_columns(stream: Stream) -> Result<()> {
    const TOO_MANY_COLUMNS: &str = "54011";
    let view = stream.view;
    match transaction::in_subtransaction(|| stream::follow_columns(stream, FollowStage::BeforeCommit)) {
        Err(error) if error.sqlstate() == TOO_MANY_COLUMNS => Err(error
            .with_detail(format!(
                "Stream {view} would get the new columns, and it keeps those that its source has lost."
            ))
            .with_hint("Consume the stream, drop it and create it again. Then repeat the command.")),
        outcome => outcome,
    }
}
