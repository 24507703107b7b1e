//! Runs generated queries under the active snapshot, over tables and over the results of earlier queries.
//!
//! A result is registered with SPI under a name, as a trigger's transition table is, so the planner knows its size.
//! Plans are kept between refreshes. The best plan depends on those sizes, so a query has one plan for each order of
//! magnitude: a change of 20 rows reuses the plan for 70 rows, and a change of 2,000 rows gets its own.
//!
//! The best plan depends on the sizes of the tables too, and PostgreSQL plans again only when they are analyzed. So a
//! plan is also given up once one of its tables has doubled or halved.

use super::row_set::RowSet;
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::ffi::layout::Layout;
use crate::pg::ffi::memory::ContextPtr;
use crate::pg::ffi::{compat, list, memory, text};
use crate::pg::relation::Relation;
use crate::pg::relation::guessed_statistics::{self, DistinctShares, Hints, SearchedColumns};
use crate::pg::transaction::snapshot;
use crate::profile;
use crate::sql::Sql;
use pgrx::pg_sys;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::c_char;
use std::ptr::{null, null_mut};
use std::rc::Rc;

/// A cache that reaches this size is emptied.
const MOST_PLANS: usize = 500;

/// The values of a smaller set are not worth counting.
const FEWEST_COUNTED_ROWS: u64 = 100;

/// A plan that SPI keeps until this value is dropped.
pub(super) struct KeptPlan {
    pointer: pg_sys::SPIPlanPtr,
    /// Of the sets that the query read when it was prepared.
    distinct_shares: DistinctShares,
}

impl KeptPlan {
    fn prepare(sql: &Sql, cursor_options: u32, distinct_shares: DistinctShares) -> Result<Rc<Self>> {
        // SAFETY: the text is a C string. SPI gives null, and sets its result, if it cannot prepare the statement.
        unsafe {
            let plan = pg_sys::SPI_prepare_cursor(text::palloc(sql.as_str()), 0, null_mut(), cursor_options as i32);
            let status = if plan.is_null() { pg_sys::SPI_result } else { pg_sys::SPI_keepplan(plan) };
            spi::checked(status)?;
            Ok(Rc::new(Self { pointer: plan, distinct_shares }))
        }
    }

    /// An empty set with the columns of a `SELECT`.
    pub(super) fn no_rows(&self) -> RowSet {
        // SAFETY: the plan has one source, which is valid.
        unsafe {
            let source = list::items::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(self.pointer))[0];
            assert!(!source.resultDesc.is_null(), "a query gives no rows");
            RowSet::new(Layout::from_raw(&source.resultDesc).copy())
        }
    }

    /// Whether the statement has been planned, and for parallel workers.
    fn is_parallel(&self) -> bool {
        // SAFETY: the plan has one source. That has no parameters, so its only plan is the generic one.
        unsafe {
            let source = list::items::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(self.pointer))[0];
            let Some(planned) = source.gplan.as_ref() else { return false };
            list::items::<pg_sys::PlannedStmt>(planned.stmt_list).iter().any(|statement| statement.parallelModeNeeded)
        }
    }

    /// The tables that the statement reads or writes.
    fn tables(&self) -> BTreeSet<Relation> {
        // SAFETY: the plan has one source, which lists its relations by their OIDs.
        let relations = unsafe {
            let source = list::items::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(self.pointer))[0];
            list::oids(source.relationOids)
        };
        relations.into_iter().filter_map(Relation::from_oid).collect()
    }
}

impl Drop for KeptPlan {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the plan is this value's own, and is not running.
            unsafe { pg_sys::SPI_freeplan(self.pointer) };
        }
    }
}

/// A query's text, the order of magnitude of each set of rows that it reads, and the types of those rows.
type PlanKey = (Sql, Vec<Option<u32>>, Vec<ColumnShape>);

/// The name, the type and the modifier of a column.
type ColumnShape = ([c_char; pg_sys::NAMEDATALEN as usize], pg_sys::Oid, i32);

struct CachedPlan {
    plan: Rc<KeptPlan>,
    /// How many pages each of its tables had when it was made.
    sizes: Vec<(Relation, u64)>,
}

impl CachedPlan {
    fn new(plan: Rc<KeptPlan>) -> Self {
        let sizes = plan.tables().into_iter().filter_map(|table| Some((table, pages_of(table)?))).collect();
        Self { plan, sizes }
    }

    fn fits_its_tables(&self) -> bool {
        let is_similar = |then: u64, now: u64| then == now || then.max(now) / 2 < then.min(now);
        self.sizes.iter().all(|&(table, then)| pages_of(table).is_some_and(|now| is_similar(then, now)))
    }
}

/// `None` if the table has been dropped.
fn pages_of(table: Relation) -> Option<u64> {
    table.with_share_lock(|| table.pages())
}

/// A cache of plans.
pub struct Plans {
    cached: RefCell<HashMap<PlanKey, CachedPlan>>,
    searched_columns: SearchedColumns,
}

impl Plans {
    /// For queries that find the rows of users' tables by these columns.
    pub fn new(searched_columns: Vec<(Relation, String)>) -> Self {
        Self { cached: RefCell::default(), searched_columns: Rc::new(searched_columns) }
    }

    pub fn clear(&self) {
        self.cached.take();
    }
}

pub struct Workspace<'a> {
    row_sets: BTreeMap<String, RowSet>,
    /// What SPI has for each name. A loop gives a name new rows in every round, and SPI never frees an entry.
    entries: RefCell<BTreeMap<String, ContextPtr<pg_sys::EphemeralNamedRelationData>>>,
    /// Without a cache, each query is planned anew, and may run in parallel.
    plans: Option<&'a Plans>,
}

/// All that is allocated while `work` runs is freed when it ends.
pub fn with<T>(plans: Option<&Plans>, work: impl FnOnce(&mut Workspace) -> T) -> T {
    spi::connected(|| work(&mut Workspace { row_sets: BTreeMap::new(), entries: RefCell::default(), plans }))
}

impl Workspace<'_> {
    pub fn get(&self, name: &str) -> Result<&RowSet> {
        self.row_sets.get(name).ok_or_else(|| Error::internal(format!("no rows are named {name}")))
    }

    /// Lets later queries read the rows by name, and gives their number.
    pub fn add(&mut self, name: &str, rows: RowSet) -> Result<u64> {
        let count = rows.count();
        self.row_sets.insert(name.into(), rows);
        self.register(name, count)?;
        Ok(count)
    }

    /// Has the planner take the rows of this name for so many.
    pub fn register(&self, name: &str, count: u64) -> Result<()> {
        let rows = self.get(name)?;
        let mut entries = self.entries.borrow_mut();
        let relation = entries.entry(name.into()).or_insert_with(|| ContextPtr::new(list::zeroed())).get();
        // SAFETY: the workspace keeps the rows for as long as they are registered.
        unsafe {
            if (*relation).md.name.is_null() {
                (*relation).md.name = text::palloc(name);
            }
            (*relation).md.tupdesc = rows.layout().as_ptr();
            (*relation).md.enrtuples = count as f64;
            (*relation).reldata = rows.store().cast();
            pg_sys::SPI_unregister_relation((*relation).md.name);
            spi::checked(pg_sys::SPI_register_relation(relation))
        }
    }

    /// Adds a copy of the rows named `more` to those of this name, if there are any yet. Gives the number of them all.
    pub fn append(&mut self, name: &str, more: &str) -> Result<u64> {
        let rows = match self.row_sets.remove(name) {
            Some(rows) => rows,
            None => self.get(more)?.empty_like(),
        };
        rows.append(self.get(more)?)?;
        self.add(name, rows)
    }

    /// Runs a `SELECT`.
    pub fn query(&self, sql: &Sql) -> Result<RowSet> {
        self.collect(sql, false)
    }

    /// Works like [`Self::query`], but the rows outlive the TOAST tables of what it reads.
    pub fn query_detoasted(&self, sql: &Sql) -> Result<RowSet> {
        self.collect(sql, true)
    }

    fn collect(&self, sql: &Sql, detoasts: bool) -> Result<RowSet> {
        let plan = self.plan(sql)?;
        let rows = plan.no_rows();
        // SAFETY: the receiver checks that the result fits the rows' layout.
        unsafe {
            let receiver = pg_sys::CreateDestReceiver(pg_sys::CommandDest::DestTuplestore);
            compat::receive_into(
                receiver,
                rows.store(),
                memory::current_context(),
                detoasts,
                rows.layout().as_ptr(),
                c"a query's result has changed its types".as_ptr(),
            );
            self.run(&plan, receiver)?;
            pg_sys::pfree(receiver.cast());
        }
        Ok(rows)
    }

    /// Runs a `SELECT`, and gives its rows to the receiver.
    ///
    /// # Safety
    /// The receiver is valid.
    pub(super) unsafe fn run(&self, plan: &KeptPlan, receiver: *mut pg_sys::DestReceiver) -> Result<()> {
        let options = pg_sys::SPIExecuteOptions { read_only: true, dest: receiver, ..Default::default() };
        // SAFETY: promised by the caller. SPI plans the query when it first runs it.
        let run = || unsafe { pg_sys::SPI_execute_plan_extended(plan.pointer, &options) };
        let Some(plans) = self.plans else {
            // A user's own query may read a source within a function.
            profile::before_query(|_| true);
            let status = run();
            if plan.is_parallel() {
                profile::note_parallel_workers();
            }
            return spi::checked(status);
        };
        profile::before_query(|source| plan.tables().contains(&source));
        let searched_columns = plans.searched_columns.clone();
        let distinct_shares = plan.distinct_shares.clone();
        spi::checked(guessed_statistics::with(Hints { searched_columns, distinct_shares }, run))
    }

    /// Runs an `INSERT`, `UPDATE` or `DELETE`, and gives the number of rows that it wrote.
    pub fn execute(&self, sql: &Sql) -> Result<i64> {
        let plan = self.plan(sql)?;
        // SAFETY: the plan has no parameters, and SPI runs it under a copy of the active snapshot.
        let written = unsafe {
            spi::execute_plan(plan.pointer, null_mut(), null(), snapshot::active_pointer())?;
            pg_sys::SPI_processed
        };
        snapshot::see_own_writes();
        Ok(written as i64)
    }

    pub(super) fn plan(&self, sql: &Sql) -> Result<Rc<KeptPlan>> {
        let Some(Plans { cached: plans, .. }) = self.plans else {
            return KeptPlan::prepare(sql, pg_sys::CURSOR_OPT_PARALLEL_OK, DistinctShares::default());
        };
        let key = self.plan_key(sql);
        if let Some(cached) = plans.borrow().get(&key)
            && cached.fits_its_tables()
        {
            return Ok(cached.plan.clone());
        }
        let plan = KeptPlan::prepare(sql, 0, self.distinct_shares_in(sql))?;
        if plans.borrow().len() >= MOST_PLANS {
            plans.take();
        }
        let cached = CachedPlan::new(plan.clone());
        plans.borrow_mut().insert(key, cached);
        Ok(plan)
    }

    fn plan_key(&self, sql: &Sql) -> PlanKey {
        (sql.clone(), self.sizes_in(sql).map(u64::checked_ilog10).collect(), self.columns_in(sql))
    }

    /// The size of the largest set of rows that the query names.
    pub fn most_rows_read_by(&self, sql: &Sql) -> u64 {
        self.sizes_in(sql).max().unwrap_or(0)
    }

    /// The sets of rows that the query names.
    fn sets_in(&self, sql: &Sql) -> impl Iterator<Item = (&String, &RowSet)> {
        self.row_sets.iter().filter(|(name, _)| sql.as_str().contains(name.as_str()))
    }

    fn sizes_in(&self, sql: &Sql) -> impl Iterator<Item = u64> {
        self.sets_in(sql).map(|(_, rows)| rows.count())
    }

    fn distinct_shares_in(&self, sql: &Sql) -> DistinctShares {
        let large_sets = self.sets_in(sql).filter(|(_, rows)| rows.count() >= FEWEST_COUNTED_ROWS);
        Rc::new(large_sets.map(|(name, rows)| (name.clone(), rows.distinct_shares())).collect())
    }

    /// Rows of one name can come from several queries, of which one gives a `numeric(6, 2)` and another a `numeric`.
    /// A plan reads the columns by position, so their names count too.
    fn columns_in(&self, sql: &Sql) -> Vec<ColumnShape> {
        let mut columns = Vec::new();
        for (_, rows) in self.sets_in(sql) {
            let attributes = (0..rows.layout().width()).map(|index| rows.layout().attribute(index));
            columns
                .extend(attributes.map(|attribute| (attribute.attname.data, attribute.atttypid, attribute.atttypmod)));
        }
        columns
    }
}
