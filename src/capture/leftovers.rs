//! Removes the logs and the columns that no reader needs.
//!
//! That takes a strong lock on the source, which is never worth making a call wait. So a transaction removes its
//! leftovers at its commit, if the locks are free. Otherwise, and after an abort, it launches the *cleaner*. That
//! worker stays until the database has no leftovers.
//!
//! Example: `DROP TABLE daily` takes the last reader off `orders`, while a report reads `orders`. The drop commits at
//! once. The cleaner waits for the report, keeps the log empty meanwhile, and then drops the triggers and the log.

use super::log::Log;
use crate::catalog::{self, named_locks, readers, restore, version};
use crate::error::Result;
use crate::pg::backend::identity;
use crate::pg::ffi::error;
use crate::pg::relation::Relation;
use crate::pg::relation::polite_locks::lock_politely;
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, deadlock};
use crate::pg::worker::{self, Database, WorkerSpec};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const CLEANER: WorkerSpec =
    WorkerSpec { name: "freshet cleaner", entry: "freshet_cleaner", role: None, restarts: false };

/// How long the cleaner waits for one source before it turns to the other logs.
const TURN_OF_SOURCE: &str = "lock_timeout=10s";
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

/// How often a backend looks for the logs that no cleaner has heard of.
const LOOK_EVERY: Duration = Duration::from_secs(10);

thread_local! {
    /// The sources whose logs this transaction may leave with leftovers.
    static TO_TIDY: RefCell<BTreeSet<Relation>> = RefCell::default();
    static LAST_LOOK: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(PartialEq)]
enum Leftover {
    WholeLog,
    Columns(Vec<String>),
}

impl Log {
    /// A new reader that has yet to commit does not count here. It holds the log's lock.
    fn leftover(self) -> Result<Option<Leftover>> {
        if !readers::has_reader(self.id)? {
            // The log may have been dropped, or have moved to another source.
            return Ok(Self::all()?.contains(&self).then_some(Leftover::WholeLog));
        }
        let unneeded = readers::unneeded(self.id, self.held_columns())?;
        Ok(if unneeded.is_empty() { None } else { Some(Leftover::Columns(unneeded)) })
    }

    fn locks_to_remove(self, leftover: &Leftover) -> Result<(Vec<Relation>, LockMode)> {
        let mut relations = self.watched_parts()?;
        if *leftover != Leftover::WholeLog {
            return Ok((relations, LockMode::ShareRowExclusive));
        }
        relations.extend(self.table().ok());
        Ok((relations, LockMode::AccessExclusive))
    }

    /// Whether a reader is on its way to the log, or the log is being trimmed.
    fn is_in_use(self) -> bool {
        named_locks::log(self.source).is_contended(LockMode::Exclusive)
    }

    /// Tells whether the log has no leftover any more.
    fn tidy_if_free(self) -> Result<bool> {
        // Of two transactions that drop the last two readers, each sees the other's reader. Only one gets this lock.
        if !named_locks::log(self.source).try_take(LockMode::Exclusive) {
            return Ok(false);
        }
        self.fit_to_citus()?;
        let Some(leftover) = self.leftover()? else { return Ok(true) };
        let (relations, mode) = self.locks_to_remove(&leftover)?;
        let is_locked = relations.iter().all(|relation| relation.try_lock(mode));
        // DDL may have come before the locks. And a restore loads the logs before their readers.
        if !is_locked || !Self::all()?.contains(&self) || self.leftover()?.as_ref() != Some(&leftover) {
            return Ok(false);
        }
        if restore::is_under_way() {
            return Ok(false);
        }
        match leftover {
            Leftover::WholeLog => self.drop()?,
            Leftover::Columns(columns) => self.remove_columns(&columns)?,
        }
        Ok(true)
    }
}

/// Has the end of this transaction see to the leftovers of the source's logs.
pub(super) fn tidy_at_end(source: Relation) {
    TO_TIDY.with_borrow_mut(|sources| sources.insert(source));
}

/// A failure is left to the cleaner, so that it does not cost the commit.
pub fn tidy_before_commit() -> Result<()> {
    let sources = TO_TIDY.with_borrow(BTreeSet::clone);
    for source in sources {
        let tidy = || identity::with_settings(&["lock_timeout=1ms"], || tidy_source(source));
        match snapshot::with(SnapshotKind::Latest, || transaction::try_or_none(tidy)) {
            Ok(Some(true)) => drop(TO_TIDY.with_borrow_mut(|sources| sources.take(&source))),
            Err(cause) if !cause.is_about_locks() => return Err(cause),
            _ => {}
        }
    }
    Ok(())
}

fn tidy_source(source: Relation) -> Result<bool> {
    if !catalog::is_installed() {
        return Ok(true);
    }
    let mut is_tidy = true;
    for log in Log::among(&[source])? {
        is_tidy &= log.tidy_if_free()?;
    }
    Ok(is_tidy)
}

/// For a transaction that has committed or aborted. It reads no catalog.
pub fn hand_over_leftovers() {
    if !TO_TIDY.try_with(RefCell::take).unwrap_or_default().is_empty() {
        CLEANER.launch(Database::current(), 0);
    }
}

/// Finds the logs that a crash, or the lack of a worker slot, has left without readers. Cheap enough for every
/// transaction, and a writer may call it.
pub fn look_for_unread_logs() -> Result<()> {
    if LAST_LOOK.get().is_some_and(|last| last.elapsed() < LOOK_EVERY) {
        return Ok(());
    }
    LAST_LOOK.set(Some(Instant::now()));
    if !can_clean() {
        return Ok(());
    }
    let logs = Log::all()?;
    let read_logs = BTreeSet::from_iter(readers::all_logs()?);
    if logs.iter().any(|log| !read_logs.contains(&log.id) && !log.is_in_use()) {
        launch_unless_running();
    }
    Ok(())
}

/// As [`look_for_unread_logs`], and for columns too. A writer may not call this.
pub fn look_for_leftovers() -> Result<()> {
    if untidy_logs()?.into_iter().any(|log| !log.is_in_use()) {
        launch_unless_running();
    }
    Ok(())
}

fn launch_unless_running() {
    if !named_locks::CLEANER.is_contended(LockMode::Share) {
        CLEANER.launch(Database::current(), 0);
    }
}

fn can_clean() -> bool {
    let is_writable = !transaction::in_recovery() && !worker::is_upgrading();
    is_writable && catalog::is_installed() && version::check().is_ok() && !restore::is_under_way()
}

/// A log that DDL has locked counts as untidy.
fn untidy_logs() -> Result<Vec<Log>> {
    let mut untidy = Vec::new();
    if !can_clean() {
        return Ok(untidy);
    }
    for log in Log::all()? {
        match transaction::in_subtransaction(|| log.leftover()) {
            Ok(None) => {}
            Err(cause) if !cause.is_about_locks() => return Err(cause),
            _ => untidy.push(log),
        }
    }
    Ok(untidy)
}

/// The life of the cleaner.
pub fn run_cleaner(argument: worker::Argument) {
    worker::start(argument, &[&worker::SETTINGS[..], &[worker::GIVE_WAY]].concat());
    if let Err(cause) = clean() {
        error::log(format!("freshet could not remove a log or a column that no reader needs: {cause}"));
    }
}

/// A second cleaner leaves at once. So the first looks once more after each time that it has held the lock.
fn clean() -> Result<()> {
    loop {
        let logs = worker::transaction(untidy_logs)?;
        if logs.is_empty() || !named_locks::CLEANER.try_hold() {
            return Ok(());
        }
        let mut is_tidy = true;
        for log in logs {
            is_tidy &= match tidy_in_turn(log) {
                Err(cause) if cause.is_about_locks() => false,
                outcome => outcome?,
            };
        }
        if !is_tidy {
            worker::wait_latch(PAUSE_BETWEEN_ROUNDS);
        }
        named_locks::CLEANER.let_go();
    }
}

/// The wait has a transaction of its own, so that it holds no lock on freshet's tables.
fn tidy_in_turn(log: Log) -> Result<bool> {
    let locks = worker::transaction(|| match log.leftover()? {
        Some(leftover) if !log.is_in_use() && can_clean() => {
            if leftover == Leftover::WholeLog && log.table().is_ok() {
                log.trim()?;
            }
            log.locks_to_remove(&leftover).map(Some)
        }
        _ => Ok(None),
    })?;
    let Some((relations, mode)) = locks else { return Ok(false) };
    worker::transaction(|| {
        worker::report(&format!("tidy the log of {}", log.source));
        deadlock::retry(|| identity::with_settings(&[TURN_OF_SOURCE], || lock_politely(&relations, mode)))?;
        Ok(can_clean() && log.tidy_if_free()?)
    })
}
