//! Each table's lag now and over the last day, for the view `dynamic_tables`.

use super::freshness::Freshness;
use super::graph::Graph;
use crate::catalog::tallies;
use crate::catalog::visibility::is_visible;
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::timing::lag_record::LagRecord;
use crate::timing::tables::TimePoint;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

#[derive(Default)]
pub struct LagSummary {
    pub data_timestamp: Option<Timestamp>,
    /// `None` unless the target lag is an interval.
    pub time_within_lag: Option<f64>,
    pub max_lag: Option<Duration>,
}

/// A query may ask for one table only. So the whole graph is loaded only for a table that the first load lacks.
#[derive(Default)]
pub struct LagSummaries(RefCell<Option<Loaded>>);

impl LagSummaries {
    /// Tells nothing of a table that has no data yet, or that the current role may not see.
    pub fn of(&self, name: Relation) -> Result<LagSummary> {
        if !is_visible(name) {
            return Ok(LagSummary::default());
        }
        let loaded = match self.0.take() {
            None => Loaded::upstream_of(name)?,
            Some(loaded) if loaded.is_whole || loaded.freshness.graph.tables.contains_key(&name) => loaded,
            Some(part) => Loaded::whole(&part)?,
        };
        let summary = loaded.summary(name);
        self.0.replace(Some(loaded));
        summary
    }
}

struct Loaded {
    is_whole: bool,
    freshness: Rc<Freshness>,
    /// Up to each table's last refresh.
    stored: BTreeMap<Relation, LagRecord>,
    /// Up to now, and with the lags upstream.
    completed: RefCell<BTreeMap<Relation, LagRecord>>,
}

impl Loaded {
    fn upstream_of(name: Relation) -> Result<Self> {
        let freshness = Rc::new(Freshness::of(Graph::load_upstream(name)?)?);
        let sources = freshness.graph.tables.values().flat_map(|table| table.sources.iter().copied());
        let mut stored = BTreeMap::new();
        for relation in sources.chain([name]).collect::<BTreeSet<_>>() {
            stored.extend(tallies::lag_record(relation)?.map(|record| (relation, record)));
        }
        Ok(Self { is_whole: false, freshness, stored, completed: RefCell::default() })
    }

    fn whole(part: &Self) -> Result<Self> {
        let freshness = Freshness::shared()?;
        freshness.agree_with(&part.freshness);
        Ok(Self { is_whole: true, freshness, stored: tallies::lag_records()?, completed: RefCell::default() })
    }

    fn summary(&self, name: Relation) -> Result<LagSummary> {
        let Some(table) = self.freshness.graph.tables.get(&name) else { return Ok(LagSummary::default()) };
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
