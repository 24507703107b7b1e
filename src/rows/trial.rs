//! Runs a query that may fail, and divides its input to find the rows that it fails on.

use super::row_set::RowSet;
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::pg::backend::spi::Value;
use crate::pg::ffi::layout;
use crate::pg::ffi::{compat, memory};
use crate::pg::transaction;
use crate::sql::Sql;
use pgrx::pg_sys;

impl Workspace<'_> {
    /// Works like [`Self::query`], but an error leaves the transaction and the workspace fit for use.
    pub fn try_query(&self, sql: &Sql) -> Result<RowSet> {
        let plan = transaction::in_subtransaction(|| self.plan(sql))?;
        // The rows are made outside the subtransaction, so that their files outlive it.
        let rows = plan.no_rows();
        let changed_types = c"a query's result has changed its types".as_ptr();
        // SAFETY: the receiver checks that the result fits the rows' layout.
        unsafe {
            let receiver = pg_sys::CreateDestReceiver(pg_sys::CommandDest::DestTuplestore);
            let context = memory::current_context();
            compat::receive_into(receiver, rows.store(), context, false, rows.layout().as_ptr(), changed_types);
            let outcome = transaction::in_subtransaction(|| self.run(&plan, receiver));
            pg_sys::pfree(receiver.cast());
            outcome?;
        }
        Ok(rows)
    }
}

impl RowSet {
    /// Divides the rows into so many sets. `part_of` gets a row's value in a `bigint` column, and chooses its set.
    pub fn divide(&self, column: &str, parts: usize, part_of: impl Fn(i64) -> usize) -> Result<Vec<RowSet>> {
        let is_bigint = |&position: &usize| self.layout().attribute(position).atttypid == pg_sys::INT8OID;
        let Some(position) = self.layout().position(column).filter(is_bigint) else {
            return Err(Error::internal(format!("rows lack the number {column}")));
        };
        let sets: Vec<RowSet> = (0..parts).map(|_| RowSet::new(self.layout().copy())).collect();
        let store = self.store();
        // SAFETY: the slot and all the stores have the same layout, and the column's type has been checked.
        unsafe {
            let slot = pg_sys::MakeSingleTupleTableSlot(self.layout().as_ptr(), &raw const pg_sys::TTSOpsMinimalTuple);
            pg_sys::tuplestore_select_read_pointer(store, 0);
            pg_sys::tuplestore_rescan(store);
            while pg_sys::tuplestore_gettupleslot(store, true, false, slot) {
                pg_sys::check_for_interrupts!();
                if let Some(number) = i64::read(layout::from_slot(slot, position..position + 1)[0]) {
                    pg_sys::tuplestore_puttupleslot(sets[part_of(number)].store(), slot);
                }
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        Ok(sets)
    }

    /// All the rows, whose columns must all be of one type.
    pub fn read_all<T: Value>(&self) -> Result<Vec<Vec<Option<T>>>> {
        if self.layout().types().any(|of| of != T::sql_type()) {
            return Err(Error::internal("rows are not of the expected type"));
        }
        let mut rows = Vec::new();
        self.for_each(|cells| {
            // SAFETY: the types have been checked.
            rows.push(cells.iter().map(|&cell| unsafe { T::read(cell) }).collect());
            Ok(())
        })?;
        Ok(rows)
    }
}
