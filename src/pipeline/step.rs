//! Refreshes the tables of one step of a wave, under one snapshot. `timing/waves/` explains waves.
//!
//! The first step of a wave is an ordinary pipeline with several targets. Any other step is a pipeline of one table,
//! which reads the tables upstream as they are and takes none of their refresh locks.

use super::data_age::reached_by_refresh;
use super::in_step::{is_in_step, needs_first_step, source_tables};
use super::kinds;
use super::prepare::Survey;
use super::run::Pipeline;
use crate::catalog::definitions::{Definition, TableKind};
use crate::catalog::named_locks;
use crate::catalog::refreshes::Starter;
use crate::error::{Error, Result};
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction::{self, snapshot};
use crate::refresh::{ReadyTable, Request, survey};
use crate::rows::writer::RowCounts;
use crate::timing::waves::{Inputs, Moment, Refreshed, Step};

impl Pipeline {
    /// The caller holds the refresh locks of the step's tables. `on_snapshot` is called once the inputs may move on.
    pub(super) fn run_step(&mut self, step: &Step<Relation>, on_snapshot: &dyn Fn()) -> Result<Refreshed> {
        let first = step.tables[0];
        self.repeat(first, |pipeline| {
            pipeline.add_step(step)?;
            pipeline.under_snapshot(first, |pipeline, now| {
                if let Some(inputs) = &step.inputs {
                    refuse_out_of_step(&pipeline.tables[0], inputs)?;
                    on_snapshot();
                    // A shard may hang, so it is asked only once the inputs may move on.
                    let ready = &pipeline.tables[0];
                    if survey(&ready.definition, &ready.compiled)? {
                        return Err(Error::OutOfStep(first.to_string()));
                    }
                }
                pipeline.refresh_step(step, now)
            })
        })
    }

    pub(super) fn add_step(&mut self, step: &Step<Relation>) -> Result<()> {
        for &table in &step.tables {
            let _activity = named_locks::activity(table).share_briefly();
            if step.inputs.is_some() {
                let ready = self.lock_and_prepare_with(table, Survey::ByCaller)?;
                self.tables.push(ready);
            } else {
                self.add_with_upstream(table, &mut Vec::new())?;
            }
        }
        Ok(())
    }

    /// Runs under the step's snapshot, which holds every commit up to `now`.
    pub(super) fn refresh_step(&mut self, step: &Step<Relation>, now: Timestamp) -> Result<Refreshed> {
        let moment = Moment { at: now.moment(), snapshot: snapshot::active() };
        let mut data_timestamps = Vec::new();
        for table in &self.tables {
            data_timestamps.push(data_timestamp(&table.definition, step, now)?);
        }
        let mut has_changed_rows = true;
        for (table, data_timestamp) in self.tables.iter_mut().zip(data_timestamps) {
            self.current = Some(table.definition.table);
            let outcome = kinds::refresh(table, Request { starter: self.starter, rebuild: false }, data_timestamp)?;
            has_changed_rows &= outcome.written != RowCounts::default();
        }
        Ok(Refreshed { moment, xid: transaction::xid_if_any(), has_changed_rows })
    }
}

fn refuse_out_of_step(ready: &ReadyTable, inputs: &Inputs<Relation>) -> Result<()> {
    let table = ready.definition.table;
    // The table may have got immutable rows since the wave began.
    if !needs_first_step(ready) && is_in_step(table, &source_tables(ready), inputs)? {
        return Ok(());
    }
    Err(Error::OutOfStep(table.to_string()))
}

/// A table's data is as old as that of its inputs.
fn data_timestamp(definition: &Definition, step: &Step<Relation>, now: Timestamp) -> Result<Timestamp> {
    // A history dates the states that it finds by its data timestamp, so that is the time of the refresh.
    if definition.kind == TableKind::History {
        return Ok(now);
    }
    let moment = step.inputs.as_ref().map_or(now, |inputs| Timestamp::at(inputs.moment.at));
    if step.is_held_back { reached_by_refresh(definition.table, Starter::Scheduler, moment) } else { Ok(moment) }
}
