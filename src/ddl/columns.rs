//! Keeps a log, and those who need every change in it, in step with the columns of its source.

use super::journal;
use super::raw::Command;
use crate::capture::{self, Log, LogPoint, Unread};
use crate::catalog::definitions::{self, TableKind};
use crate::catalog::readers::{self, Subscription};
use crate::catalog::streams::{self, Stream, StreamMode};
use crate::catalog::system_catalogs;
use crate::error::{Error, Result};
use crate::pg::backend::{identity, session};
use crate::pg::relation::{Column, Relation};
use crate::pg::transaction;
use crate::scd;
use crate::stream::{self, FollowStage};

/// What this transaction has done to the columns of one source.
#[derive(Clone, Default)]
pub struct ColumnNotes {
    /// Those that it added, and that were NULL in every row then.
    gained: Vec<Column>,
    /// The name of one that it dropped, and one of `gained` that had a value wherever that had.
    heirs: Vec<(String, Column)>,
    /// Those that it dropped, with what they were if the log still has their values, and with when they went.
    lost: Vec<(String, Option<Column>, LogPoint)>,
    /// Those that it renamed, as they were.
    renamed: Vec<Column>,
    /// The names that renames have given, and that no column had before. Others may pass through them.
    temporary: Vec<String>,
    /// Whether a history has states in the log that it could not record first.
    has_laggard: bool,
}

fn notes<T>(log: Log, edit: impl FnOnce(&mut ColumnNotes) -> T) -> T {
    journal::edit(|journal| edit(journal.columns.entry(log.id).or_default()))
}

pub fn streams_on(log: Log) -> Result<Vec<Stream>> {
    streams::among(&readers::subscriptions_to(log.id)?.iter().map(|it| it.reader).collect())
}

pub fn outdate(log: Log, reason: &str, applies: impl Fn(&Subscription) -> bool) -> Result<()> {
    let reason = format!("{} {reason}", log.source.described());
    for subscription in readers::subscriptions_to(log.id)? {
        if !applies(&subscription) {
            continue;
        }
        match streams::among(&vec![subscription.reader])?.pop() {
            Some(stream) => stream::make_stale(&stream, &reason)?,
            None => readers::outdate(subscription.reader, log.id, &reason)?,
        }
    }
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

/// The name stands for other values now. If they are `equal` ones, only a reader that can start again minds.
fn outdate_column(log: Log, name: &String, equal: bool) -> Result<()> {
    let reason = format!("has lost or changed its column {name}");
    outdate(log, &reason, |it| it.columns.contains(name) && !(equal && it.needs_every_change))
}

fn edit_subscriptions(log: Log, edit: impl Fn(&mut Subscription)) -> Result<()> {
    for mut subscription in readers::subscriptions_to(log.id)? {
        let before = subscription.columns.clone();
        edit(&mut subscription);
        if subscription.columns != before {
            readers::set_columns(subscription.reader, log.id, subscription.columns)?;
        }
    }
    Ok(())
}

/// Only freshet adds and drops the columns of a table that holds a query's rows.
pub fn refuse_own(command: &Command, table: Relation) -> Result<()> {
    if !command.adds_or_drops_columns() || identity::is_restricted() || session::is_restoring() {
        return Ok(());
    }
    let dynamic = definitions::among(&table.tree())?.into_iter().find(|it| !it.kind.keeps_history());
    dynamic.map_or(Ok(()), |it| Err(Error::OwnColumns(it.table.to_string())))
}

/// Has the histories record their pending states while those can be read. The readers must be locked.
pub fn catch_up_histories(log: Log) -> Result<()> {
    let unborn = journal::read(|journal| journal.columns.get(&log.id).map(|it| it.gained.clone())).unwrap_or_default();
    for subscription in readers::subscriptions_to(log.id)?.iter().filter(|it| it.needs_every_change) {
        if let Some(history) = definitions::find(subscription.reader)?
            && transaction::try_or_none(|| {
                scd::check_own_key(&history)?;
                scd::record_pending(&history, subscription, &unborn)
            })?
            .is_none()
        {
            notes(log, |it| it.has_laggard = true);
        }
    }
    Ok(())
}

/// Before columns are retyped, renamed or dropped. dbt drops one once it has copied it to a new, wider one.
pub fn before_loss(log: Log, dropped: &[(String, bool)]) -> Result<()> {
    catch_up_histories(log)?;
    let (columns, gained) = (log.source.columns(), notes(log, |it| it.gained.clone()));
    for old in columns.iter().filter(|it| dropped.iter().any(|(name, _)| *name == it.name)) {
        for new in columns.iter().filter(|new| gained.iter().any(|it| it.is(new)) && old.widens_to(new)) {
            if !log.source.has_row(&[&old.name, &new.name], |has| has[0] && !has[1]) {
                notes(log, |it| it.heirs.push((old.name.clone(), new.clone())));
            }
        }
    }
    Ok(())
}

/// After `ALTER TABLE`. Some columns are still there, but with their values replaced.
pub fn reshaped(
    command: &Command,
    log: Log,
    before: &[Column],
    was_rewritten: bool,
    is_replaced: impl Fn(&String) -> bool,
) -> Result<()> {
    let keeps_values = |old: &Column, new: &Column| (old.is(new) && !is_replaced(&new.name)) || log.source.is_empty();
    let Unlogged { mut gained, replaced } = adapt(log, before, keeps_values)?;
    for column in gained.clone() {
        // The command may have taken away the default that it filled the rows with.
        if !command.sets_a_default() && system_catalogs::was_born_null(log.source, &column.name)? {
            gained.retain(|it| !it.is(&column));
            notes(log, |it| it.gained.push(column));
        }
    }
    let mut filled: Vec<String> = gained.into_iter().map(|it| it.name).collect();
    if filled.is_empty() && replaced.is_empty() {
        return Ok(());
    }
    let (subscriptions, mut unread, mut histories) = (readers::subscriptions_to(log.id)?, Vec::new(), Vec::new());
    for it in subscriptions.iter().filter(|it| it.needs_every_change) {
        let reader = readers::address(it.reader)?;
        histories.extend(definitions::exists(it.reader)?.then_some(reader));
        unread.extend(it.frontier.as_ref().map(|frontier| Unread { log, reader, frontier }));
    }
    if replaced.is_empty() {
        log.note_filled(&histories, &filled)?;
        let mut in_all_rows = if log.has_small_source() { histories } else { Vec::new() };
        if was_rewritten {
            let streams = streams_on(log)?.into_iter().filter(|stream| stream.mode != StreamMode::AppendOnly);
            in_all_rows.extend(streams.map(|stream| stream.id));
        }
        return log.log_filled_for(&unread, &in_all_rows, &filled);
    }
    // A history gets the new values as of this transaction. A stream is stale.
    filled.extend(replaced);
    if histories.is_empty() { Ok(()) } else { log.log_filled(&filled) }
}

/// The columns for which the log has NULL in all that it holds.
#[derive(Default)]
pub struct Unlogged {
    gained: Vec<Column>,
    replaced: Vec<String>,
}

/// Makes the log fit the columns that its source has now, where it had `before`.
pub fn adapt(log: Log, before: &[Column], keeps_values: impl Fn(&Column, &Column) -> bool) -> Result<Unlogged> {
    let (after, held, mut unlogged) = (log.source.stored_columns(), log.held_columns(), Unlogged::default());
    if log.table().is_err() {
        return Ok(unlogged);
    }
    let mut added = Vec::new();
    for old in before.iter().filter(|it| held.contains(&it.name)) {
        match after.iter().find(|it| it.name == old.name) {
            None => lose(log, old)?,
            Some(new) if old.widens_to(new) && keeps_values(old, new) => {
                widen(log, old, new)?;
                added.extend((!old.is_stored_as(new)).then(|| new.clone()));
            }
            Some(new) => {
                replace(log, &new.name)?;
                added.push(new.clone());
                unlogged.replaced.push(new.name.clone());
            }
        }
    }
    let now = capture::log_point_now()?;
    discard(log, &unlogged.replaced.iter().map(|name| (name.clone(), now)).collect::<Vec<_>>())?;
    let (is_followed, has_snapshot) = (readers::any_needs_every_change(log.id)?, has_snapshot(log)?);
    for new in after.into_iter().filter(|new| !before.iter().any(|it| it.name == new.name)) {
        // Writers are locked out now. Left to the refresh that needs the column, they would have to wait for that.
        if is_followed || has_snapshot || was_lost(log, &new.name) {
            gain(log, &new)?;
            added.push(new.clone());
        }
        unlogged.gained.extend(is_followed.then_some(new));
    }
    log.add_columns(&added)?;
    // The notes have it called again before the commit.
    notes(log, |_| ());
    streams_on(log)?.into_iter().try_for_each(|it| stream::follow_columns(it, FollowStage::AfterCommand))?;
    Ok(unlogged)
}

fn has_snapshot(log: Log) -> Result<bool> {
    let readers: Vec<Relation> = readers::subscriptions_to(log.id)?.iter().map(|it| it.reader).collect();
    Ok(definitions::among(&readers)?.iter().any(|it| it.kind == TableKind::Snapshot))
}

/// Whether this transaction has dropped a logged column of that name.
fn was_lost(log: Log, name: &String) -> bool {
    notes(log, |it| it.lost.iter().any(|(lost, ..)| lost == name))
}

/// Before columns go in a command that does not name them. The readers must be locked.
pub fn before_vanishing(log: Log, columns: &[Column]) -> Result<()> {
    let held = log.held_columns();
    columns.iter().filter(|it| held.contains(&it.name)).try_for_each(|it| lose(log, it))
}

fn lose(log: Log, old: &Column) -> Result<()> {
    outdate_column(log, &old.name, true)?;
    edit_subscriptions(log, |it| it.columns.retain(|name| *name != old.name))?;
    // The next command may drop a type of the user's.
    let kept = old.has_builtin_type().then(|| old.clone());
    log.retire_column(&old.name)?;
    let now = capture::log_point_now()?;
    if kept.is_none() {
        discard(log, &[(old.name.clone(), now)])?;
    }
    notes(log, |it| it.lost.push((old.name.clone(), kept, now)));
    Ok(())
}

/// The caller adds the new attribute, if the column needs one.
fn widen(log: Log, old: &Column, new: &Column) -> Result<()> {
    if old.declared_type() != new.declared_type() {
        outdate_column(log, &new.name, true)?;
    }
    if old.is_stored_as(new) { Ok(()) } else { log.retire_column(&old.name) }
}

fn replace(log: Log, name: &String) -> Result<()> {
    if notes(log, |it| it.has_laggard) {
        log.mark_gap(&format!("has lost or changed its column {name}"), Some(name));
    }
    outdate_column(log, name, false)
}

/// A column has got a name, which another may have had earlier in this transaction. It takes over that one's
/// pending values if it has the same. Tells whether the name stands for other values now.
fn take_name(log: Log, new: &Column) -> Result<bool> {
    let ColumnNotes { heirs, lost, renamed, .. } = notes(log, |notes| {
        let before = notes.clone();
        notes.lost.retain(|(name, ..)| *name != new.name);
        notes.heirs.retain(|(name, _)| *name != new.name);
        before
    });
    let lost = lost.into_iter().find(|(name, ..)| *name == new.name);
    let lost_at = match lost {
        Some((_, _, lost_at)) => lost_at,
        None => capture::log_point_now()?,
    };
    let dropped = lost.map(|(_, old, _)| old);
    let is_heir = heirs.iter().any(|(name, heir)| *name == new.name && heir.is(new));
    if dropped.iter().flatten().any(|old| old.widens_to(new) && (is_heir || log.source.is_empty())) {
        return Ok(false);
    }
    discard(log, &[(new.name.clone(), lost_at)])?;
    Ok(dropped.is_some() || renamed.iter().find(|it| it.name == new.name).is_some_and(|old| !old.is(new)))
}

/// The caller adds the attribute.
fn gain(log: Log, new: &Column) -> Result<()> {
    let is_replacement = take_name(log, new)?;
    edit_subscriptions(log, |it| {
        it.columns.retain(|name| *name != new.name);
        it.columns.extend(it.needs_every_change.then(|| new.name.clone()));
    })?;
    if is_replacement { replace(log, &new.name) } else { Ok(()) }
}

pub fn renamed(log: Log, from: &String, to: &String) -> Result<()> {
    let Some(new) = log.source.columns().into_iter().find(|it| it.name == *to) else { return Ok(()) };
    if was_lost(log, to) && !new.is_virtual && !log.held_columns().contains(from) {
        log.add_columns(&[new.named(from)])?;
    }
    let is_new_name = !was_lost(log, to) && notes(log, |notes| notes.renamed.iter().all(|old| old.name != *to));
    let is_replacement = take_name(log, &new)?;
    notes(log, |notes| {
        if !notes.temporary.contains(from) {
            notes.renamed.push(new.named(from));
        }
        notes.temporary.retain(|name| name != from);
        notes.temporary.extend(is_new_name.then(|| to.clone()));
    });
    log.rename_column(from, to)?;
    edit_subscriptions(log, |it| {
        it.columns.iter_mut().filter(|name| *name == from).for_each(|name| name.clone_from(to))
    })?;
    if is_replacement {
        replace(log, to)?;
    }
    streams_on(log)?.into_iter().try_for_each(|it| stream::rename_column(it, from, to))?;
    streams_on(log)?.into_iter().try_for_each(|it| stream::follow_columns(it, FollowStage::AfterCommand))
}

/// No column will take the place of a dropped one any more.
pub fn before_commit() -> Result<()> {
    let changed = journal::edit(|journal| std::mem::take(&mut journal.columns));
    for log in Log::all()? {
        let Some(notes) = changed.get(&log.id) else { continue };
        let held = log.held_columns();
        let lost = notes.lost.iter().filter(|(name, ..)| !held.contains(name));
        discard(log, &lost.map(|(name, _, lost_at)| (name.clone(), *lost_at)).collect::<Vec<_>>())?;
        streams_on(log)?.into_iter().try_for_each(give_new_columns)?;
        let shown: Vec<String> = streams_on(log)?.into_iter().flat_map(|stream| stream.columns).collect();
        log.remove_superseded_except(&shown)?;
    }
    Ok(())
}

/// A stream keeps the columns that its source has lost, so it can reach PostgreSQL's limit first.
fn give_new_columns(stream: Stream) -> Result<()> {
    let view = stream.view;
    transaction::in_subtransaction(|| stream::follow_columns(stream, FollowStage::BeforeCommit)).map_err(|error| {
        if error.sqlstate() != "54011" {
            return error;
        }
        let detail = format!("Stream {view} would get the new columns, and it keeps those that its source has lost.");
        error.with_detail(detail).with_hint("Consume the stream, drop it and create it again. Then repeat the command.")
    })
}
