//! Runs generated queries under the active snapshot, over tables and over the results of earlier ones.

use super::row_set::RowSet;
use crate::error::{Error, Result};
use crate::pg::backend::spi;
use crate::pg::ffi::layout::Layout;
use crate::pg::ffi::{compat, list, text};
use crate::pg::transaction::snapshot;
use crate::sql::Sql;
use pgrx::pg_sys;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ptr::{null, null_mut};
use std::rc::Rc;

const MOST_PLANS: usize = 500;

struct Prepared(pg_sys::SPIPlanPtr);

impl Drop for Prepared {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the plan is this value's own, and is not running.
            unsafe { pg_sys::SPI_freeplan(self.0) };
        }
    }
}

/// A query's text, and the order of magnitude of each set of rows that it reads.
type PlanKey = (Sql, Vec<Option<u32>>);

#[derive(Default)]
pub struct Plans(RefCell<HashMap<PlanKey, Rc<Prepared>>>);

pub struct Workspace<'a> {
    rowsets: BTreeMap<String, RowSet>,
    /// Without them, each query is planned anew, and may run in parallel.
    plans: Option<&'a Plans>,
}

/// All that is allocated while `work` runs is freed when it ends.
pub fn with<T>(plans: Option<&Plans>, work: impl FnOnce(&mut Workspace) -> T) -> T {
    spi::connected(|| work(&mut Workspace { rowsets: BTreeMap::new(), plans }))
}

impl Workspace<'_> {
    pub fn get(&self, name: &str) -> Result<&RowSet> {
        self.rowsets.get(name).ok_or_else(|| Error::internal(format!("no rows are named {name}")))
    }

    /// Lets later queries read the rows by name, and gives their number.
    pub fn add(&mut self, name: &str, rows: RowSet) -> Result<u64> {
        let (count, relation) = (rows.count(), list::zeroed::<pg_sys::EphemeralNamedRelationData>());
        // SAFETY: the rows outlive their registration.
        unsafe {
            (*relation).md.name = text::palloc(name);
            (*relation).md.tupdesc = rows.layout.0;
            (*relation).md.enrtuples = count as f64;
            (*relation).reldata = rows.store.cast();
            pg_sys::SPI_unregister_relation((*relation).md.name);
            spi::checked(pg_sys::SPI_register_relation(relation))?;
        }
        self.rowsets.insert(name.into(), rows);
        Ok(count)
    }

    pub fn query(&self, sql: &Sql) -> Result<RowSet> {
        let plan = self.prepare(sql)?;
        // SAFETY: a prepared `SELECT` has one source, whose result the rows are made to fit.
        unsafe {
            let source = list::items::<pg_sys::CachedPlanSource>(pg_sys::SPI_plan_get_plan_sources(plan.0))[0];
            let rows = RowSet::new(Layout(pg_sys::CreateTupleDescCopy(source.resultDesc)));
            let dest = pg_sys::CreateDestReceiver(pg_sys::CommandDest::DestTuplestore);
            compat::receive_into(
                dest,
                rows.store,
                pg_sys::CurrentMemoryContext,
                false,
                rows.layout.0,
                c"a query's result has changed its types".as_ptr(),
            );
            let options = pg_sys::SPIExecuteOptions { read_only: true, dest, ..Default::default() };
            spi::checked(pg_sys::SPI_execute_plan_extended(plan.0, &options))?;
            Ok(rows)
        }
    }

    /// Runs an `INSERT`, `UPDATE` or `DELETE`, and gives the number of rows that it wrote.
    pub fn execute(&self, sql: &Sql) -> Result<i64> {
        let plan = self.prepare(sql)?;
        // SAFETY: the plan has no parameters, and SPI runs it under a copy of the active snapshot.
        let written = unsafe {
            let (active, none) = (pg_sys::GetActiveSnapshot(), null_mut());
            spi::checked(pg_sys::SPI_execute_snapshot(plan.0, null_mut(), null(), active, none, false, true, 0))?;
            pg_sys::SPI_processed
        };
        snapshot::see_own_writes();
        Ok(written as i64)
    }

    fn prepare(&self, sql: &Sql) -> Result<Rc<Prepared>> {
        let prepare = |options: u32| {
            // SAFETY: the text is a C string, and the plan is kept until it is dropped.
            unsafe {
                let plan = pg_sys::SPI_prepare_cursor(text::palloc(sql.as_str()), 0, null_mut(), options as i32);
                spi::checked(if plan.is_null() { pg_sys::SPI_result } else { pg_sys::SPI_keepplan(plan) })?;
                Ok(Rc::new(Prepared(plan)))
            }
        };
        let Some(Plans(plans)) = self.plans else { return prepare(pg_sys::CURSOR_OPT_PARALLEL_OK) };
        let read = self.rowsets.iter().filter(|(name, _)| sql.as_str().contains(name.as_str()));
        let key = (sql.clone(), read.map(|(_, rows)| rows.count().checked_ilog10()).collect());
        if let Some(plan) = plans.borrow().get(&key) {
            return Ok(plan.clone());
        }
        let plan = prepare(0)?;
        if plans.borrow().len() >= MOST_PLANS {
            plans.take();
        }
        plans.borrow_mut().insert(key, plan.clone());
        Ok(plan)
    }
}
