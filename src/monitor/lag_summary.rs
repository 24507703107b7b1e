//! Each table's lag now and over the last day, for the view `dynamic_tables`.

use super::freshness::Freshness;
use crate::catalog::tallies;
use crate::catalog::visibility::is_visible;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::timing::lag_record::LagRecord;
use crate::timing::tables::TimePoint;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

#[derive(Default)]
pub struct LagSummary {
    pub data_timestamp: Option<Timestamp>,
    /// `None` unless the target lag is an interval.
    pub time_within_lag: Option<f64>,
    pub max_lag: Option<Duration>,
}

pub struct LagSummaries {
    freshness: Rc<Freshness>,
    /// Up to each table's last refresh.
    stored: BTreeMap<Relation, LagRecord>,
    /// Up to now, and with the lags upstream.
    completed: RefCell<BTreeMap<Relation, LagRecord>>,
}

impl LagSummaries {
    pub fn load() -> Result<Self> {
        Ok(Self { freshness: Freshness::shared()?, stored: tallies::lag_records()?, completed: RefCell::default() })
    }

    /// Tells nothing of a table that has no data yet, or that the current role may not see.
    pub fn of(&self, name: Relation) -> Result<LagSummary> {
        let Some(table) = self.freshness.graph.tables.get(&name) else { return Ok(LagSummary::default()) };
        if !is_visible(name) {
            return Ok(LagSummary::default());
        }
        let Some(data_timestamp) = self.freshness.data_timestamp(name)? else { return Ok(LagSummary::default()) };
        self.complete(name)?;
        let record = &self.completed.borrow()[&name];
        Ok(LagSummary {
            data_timestamp: Some(data_timestamp),
            time_within_lag: table.definition.target_lag.duration().map(|_| record.share_within_target()),
            max_lag: Some(record.max_lag()),
        })
    }

    fn complete(&self, name: Relation) -> Result<()> {
        let now = self.freshness.now;
        let mut completed = self.completed.borrow_mut();
        for table in self.freshness.graph.upstream_first(&[name], |table| completed.contains_key(&table)) {
            let name = table.definition.table;
            let target = table.definition.target_lag.duration();
            let lag = now.since(self.freshness.data_timestamp(name)?.unwrap_or(now));
            // A table without a record has had nothing to do since a restore or an update.
            let mut record = self.stored.get(&name).cloned().unwrap_or(LagRecord::starting_at(TimePoint::ZERO));
            record.note(now.moment(), lag, target);
            // A plain source has a record if its subscription has stalled.
            for source in table.sources.iter().filter_map(|source| completed.get(source).or(self.stored.get(source))) {
                record.inherit(source, target);
            }
            completed.insert(name, record);
        }
        Ok(())
    }
}
