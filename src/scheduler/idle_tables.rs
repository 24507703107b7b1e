//! Finds the steps that have nothing to do.
//!
//! Most tables that fall due have no changes to apply. The scheduler finds that out itself, without a worker, and notes
//! in memory that they are current. So an idle pipeline writes nothing.

use crate::error::Result;
use crate::frontier::Snapshot;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::pipeline;
use crate::refresh::Idle;
use crate::timing::waves::{Step, Waves};
use std::collections::BTreeMap;

/// The tables that had no work at the last look.
#[derive(Default)]
pub struct IdleTables(BTreeMap<Relation, Idle>);

impl IdleTables {
    /// Looks under the active snapshot, which is `now`. After an error the answer is no, so a worker meets that error.
    pub fn is_needless(&mut self, step: &Step<Relation>, waves: &Waves<Relation>, now: &Snapshot) -> bool {
        if step.has_changed_input() {
            return false;
        }
        if !step.tables.iter().all(|&table| self.is_idle(table, now) == Ok(true)) {
            return false;
        }
        match &step.inputs {
            Some(inputs) if inputs.is_exact && inputs.moment.snapshot != *now => {
                let table = step.tables[0];
                transaction::in_subtransaction(|| pipeline::is_in_step(table, waves.sources(table), inputs)) == Ok(true)
            }
            _ => true,
        }
    }

    fn is_idle(&mut self, table: Relation, now: &Snapshot) -> Result<bool> {
        if let Some(idle) = self.0.get_mut(&table)
            && idle.confirm(now)?
        {
            return Ok(true);
        }
        self.0.remove(&table);
        // A dry run releases the locks on the sources, of which one look at many tables would gather too many.
        let Some(idle) = transaction::dry_run(|| Idle::find(table))? else { return Ok(false) };
        self.0.insert(table, idle);
        Ok(true)
    }
}
