//! Alters one of freshet's tables, and lets queries go on reading it as it was until the commit.
//!
//! `ALTER TABLE` and `DROP INDEX` take `ACCESS EXCLUSIVE`, and PostgreSQL would keep that through the fill which
//! follows. But other sessions see neither the new catalog rows nor the new rows before the commit. The lock is needed
//! only to end their queries before the change shows. So it is traded for a weaker one after the command, and is taken
//! again just before the commit. `docs/design/deploys.md` has the argument.
//!
//! Example: an edit adds the column `orders` to `daily`. Queries wait while `ADD COLUMN` changes the catalog. They then
//! read the old columns and rows for as long as the refresh takes, and wait once more while the edit commits.

use crate::capture::Log;
use crate::catalog::{dependencies, named_locks, system_catalogs};
use crate::error::{Error, Result};
use crate::pg::relation::polite_locks::{lock_politely, with_timeout_after_work};
use crate::pg::relation::{Column, Relation, RelationKind};
use crate::pg::transaction::lock::LockMode;
use crate::pg::transaction::snapshot::{self, SnapshotKind};
use crate::pg::transaction::{self, deadlock};
use std::cell::{Cell, RefCell};

/// A table that this transaction has altered, and that others can read.
struct Altered {
    table: Relation,
    /// The columns that those others see, of the table and of each of its streams.
    old_columns: Vec<(Relation, Vec<Column>)>,
    /// The relations whose locks were traded.
    unlocked: Vec<Relation>,
}

impl Altered {
    /// A rollback to a savepoint undoes the change together with the lock.
    fn is_in_force(&self) -> bool {
        self.table.is_locked_by_me(LockMode::ShareRowExclusive)
    }
}

thread_local! {
    static ALTERED: RefCell<Vec<Altered>> = RefCell::default();
    /// Once the commit has taken the locks back, nothing would do so again.
    static IS_COMMITTING: Cell<bool> = const { Cell::new(false) };
}

/// The `ACCESS EXCLUSIVE` locks of one command.
#[derive(Clone)]
pub struct CommandLocks {
    table: Relation,
    /// Empty if the locks have to be kept.
    tradable: Vec<Relation>,
}

impl CommandLocks {
    /// Lets queries in. That happens after the command anyway, so this is for long work at its end.
    pub fn trade(&self) {
        if self.tradable.is_empty() {
            return;
        }
        // A new reader of the log would miss what the command has done for the present ones.
        named_locks::log(self.table).take(LockMode::Exclusive);
        for relation in self.tradable.iter().filter(|relation| is_locked_against_queries(relation)) {
            relation.let_queries_in();
        }
    }

    /// For after an early trade, if the event trigger has yet to alter the table's followers.
    pub fn lock_followers(&self) -> Result<()> {
        let followers = followers(self.table)?;
        with_timeout_after_work(|| lock_politely(&followers, LockMode::AccessExclusive))
    }
}

/// Keeps out all queries on the tables and on their streams, and the refreshes of the tables that read them. DDL would
/// wait for those one by one, while queries queue behind it.
pub fn lock_out_readers(tables: &[Relation]) -> Result<()> {
    lock_out_readers_with(tables, &[])
}

fn lock_out_readers_with(tables: &[Relation], partners: &[Relation]) -> Result<()> {
    let mut relations: Vec<Relation> = tables.iter().flat_map(|table| table.tree()).collect();
    lock_out_refreshes(&relations)?;
    relations.extend(streams_on(&relations)?);
    relations.extend(partners);
    lock_politely(&relations, LockMode::AccessExclusive)
}

/// Keeps out all but queries, so that the table's rows, indexes, constraints and readers stay as they are.
pub fn lock_out_writers(table: Relation) -> Result<()> {
    let parts = table.tree();
    lock_out_refreshes(&parts)?;
    named_locks::log(table).take(LockMode::Exclusive);
    lock_politely(&parts, LockMode::ShareRowExclusive)
}

fn lock_out_refreshes(sources: &Vec<Relation>) -> Result<()> {
    for (reader, _) in dependencies::readers_of(sources)? {
        if reader.kind() != RelationKind::View {
            named_locks::refresh(reader).take(LockMode::Exclusive);
        }
    }
    Ok(())
}

fn streams_on(sources: &Vec<Relation>) -> Result<Vec<Relation>> {
    let readers = dependencies::readers_of(sources)?.into_iter().map(|(reader, _)| reader);
    Ok(readers.filter(|reader| reader.kind() == RelationKind::View).collect())
}

/// `alter` changes columns of the table in the catalog alone. `column_changes.rs` is for any other change.
pub fn changing_columns(table: Relation, alter: impl FnOnce() -> Result<()>) -> Result<()> {
    changing_columns_with(table, &[], |_| alter())
}

/// `alter` changes columns of the table, and with them its foreign keys to or from the `partners`.
pub fn changing_columns_with(
    table: Relation,
    partners: &[Relation],
    alter: impl FnOnce(&CommandLocks) -> Result<()>,
) -> Result<()> {
    behind_queries(table, partners, || lock_out_readers_with(&[table], partners), alter)
}

/// `alter` drops indexes of the table.
pub fn dropping_indexes(table: Relation, alter: impl FnOnce() -> Result<()>) -> Result<()> {
    behind_queries(table, &[], || lock_politely(&table.tree(), LockMode::AccessExclusive), |_| alter())
}

/// `drop` drops these stores of the table. If the commit will wait for the table's queries, it waits for those of the
/// stores too. A dump that waited for a store would hold the table, and so be in a deadlock with the commit.
pub fn dropping_stores(table: Relation, stores: &[Relation], drop: impl FnOnce() -> Result<()>) -> Result<()> {
    if !ALTERED.with_borrow(|all| all.iter().any(|altered| altered.table == table && altered.is_in_force())) {
        return drop();
    }
    transaction::in_subtransaction(|| {
        let mut unlocked: Vec<Relation> = stores.iter().flat_map(|store| store.with_attachments()).collect();
        unlocked.retain(|relation| !is_locked_against_queries(relation));
        drop()?;
        for relation in &unlocked {
            relation.let_queries_in();
        }
        ALTERED.with_borrow_mut(|altered| altered.push(Altered { table, old_columns: Vec::new(), unlocked }));
        Ok(())
    })
}

/// The subtransaction owns the locks that are traded.
fn behind_queries(
    table: Relation,
    partners: &[Relation],
    lock: impl FnOnce() -> Result<()>,
    alter: impl FnOnce(&CommandLocks) -> Result<()>,
) -> Result<()> {
    transaction::in_subtransaction(|| {
        if IS_COMMITTING.get() || must_keep_lock(table)? {
            lock()?;
            return alter(&CommandLocks { table, tradable: Vec::new() });
        }
        let mut locked_before = opened_by_queries(table, partners)?;
        locked_before.retain(is_locked_against_queries);
        lock()?;
        let mut tradable = opened_by_queries(table, partners)?;
        tradable.retain(|relation| !locked_before.contains(relation));
        let old_columns = columns_in_sight(table, &tradable);

        let locks = CommandLocks { table, tradable };
        alter(&locks)?;
        locks.trade();

        let mut unlocked = locks.tradable;
        unlocked.retain(|relation| relation.is_locked_by_me(LockMode::ShareRowExclusive));
        ALTERED.with_borrow_mut(|altered| altered.push(Altered { table, old_columns, unlocked }));
        deadlock::set_precedence(true);
        Ok(())
    })
}

/// A lock on the table from before may guard any other change. And after DDL on a source, a query of both would hold
/// the table while it waits for the source, which would be a deadlock with the commit.
fn must_keep_lock(table: Relation) -> Result<bool> {
    let mut relations = dependencies::sources_of(table)?;
    relations.extend(table.tree());
    Ok(relations.iter().any(is_locked_against_queries))
}

fn is_locked_against_queries(relation: &Relation) -> bool {
    relation.is_locked_by_me(LockMode::AccessExclusive)
}

/// A query that waited for one of these could hold the table, and so be in a deadlock with the commit.
fn opened_by_queries(table: Relation, partners: &[Relation]) -> Result<Vec<Relation>> {
    let mut relations: Vec<Relation> = table.tree().into_iter().flat_map(Relation::with_attachments).collect();
    relations.extend(followers(table)?);
    relations.extend(partners);
    Ok(relations)
}

/// What follows the table's columns: the views of its streams, and the row types of its logs.
fn followers(table: Relation) -> Result<Vec<Relation>> {
    let parts = table.tree();
    let mut relations = streams_on(&parts)?;
    for log in Log::among(&parts)? {
        relations.extend(log.row_type().ok());
    }
    Ok(relations)
}

/// The columns of the table, and of those views among the relations that are locked.
fn columns_in_sight(table: Relation, relations: &[Relation]) -> Vec<(Relation, Vec<Column>)> {
    let views = relations.iter().filter(|view| view.kind() == RelationKind::View && is_locked_against_queries(view));
    views.chain([&table]).map(|relation| (*relation, relation.columns())).collect()
}

/// Takes back the locks that were traded. It must come first in a commit, because it may wait for long.
pub fn lock_altered_tables() -> Result<()> {
    IS_COMMITTING.set(true);
    let mut all_altered = ALTERED.take();
    all_altered.retain(Altered::is_in_force);
    if all_altered.is_empty() {
        return Ok(());
    }
    let relations: Vec<Relation> = all_altered.iter().flat_map(|altered| altered.unlocked.clone()).collect();
    with_timeout_after_work(|| deadlock::retry(|| lock_politely(&relations, LockMode::AccessExclusive)))?;
    for (relation, old_columns) in all_altered.iter().flat_map(|altered| &altered.old_columns) {
        if relation.exists() {
            snapshot::with(SnapshotKind::Latest, || refuse_new_users(*relation, old_columns))?;
        }
    }
    Ok(())
}

/// For the end of any transaction.
pub fn forget_altered_tables() {
    IS_COMMITTING.set(false);
    deadlock::set_precedence(false);
    let _ = ALTERED.try_with(RefCell::take);
}

/// Creating a view takes no more of a lock than a query does. So one may have come to use a column that is now gone, or
/// has another type. PostgreSQL would have refused the command for it.
fn refuse_new_users(relation: Relation, old_columns: &[Column]) -> Result<()> {
    let new_columns = relation.columns();
    let mut changed = Vec::new();
    for old in old_columns {
        match new_columns.iter().find(|new| new.number == old.number) {
            Some(new) if new.of == old.of => continue,
            Some(_) if system_catalogs::has_foreign_user_of_row_type(relation)? => relation.refuse_stored_row_type(),
            _ => {}
        }
        changed.push(i32::from(old.number));
    }
    match system_catalogs::foreign_user_of_columns(relation, &changed)? {
        Some(object) => Err(Error::ColumnUsedSince { table: relation.to_string(), object }),
        None => Ok(()),
    }
}
