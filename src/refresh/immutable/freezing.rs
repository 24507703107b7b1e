//! Rows that the clock has frozen between two pending commits.
//!
//! A poll closes at 12:00. A vote commits at 11:59, the votes are purged at 12:01, and the refresh runs at 12:02. The
//! net change says that the poll is gone, but the table must count the last vote. So the query is run on the sources
//! as they were at 11:59: their present rows, less all that the logs hold from later commits.

use super::{Screening, image};
use crate::capture::Log;
use crate::catalog::readers::Subscription;
use crate::delta::{Rows, Runtime};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::plan::Col;
use crate::query;
use crate::refresh::runtime::PgRuntime;
use crate::sql::{Sql, sql};
use std::collections::BTreeMap;

/// How often one refresh may run the whole query for this.
const MOST_RECOMPUTES: usize = 8;

impl Screening<'_> {
    /// Queries for the weighted rows that bring the freezing rows to their last state.
    pub(super) fn freezing_rows(&self, database: &mut PgRuntime, change: &Rows) -> Result<Vec<Sql>> {
        if !self.condition.reads_clock || self.timeline.first() == self.timeline.last() {
            return Ok(Vec::new());
        }
        let is_freezing = sql!(
            "NOT {is_mutable} AND NOT {is_immutable}",
            is_mutable = self.is_mutable(),
            is_immutable = self.is_immutable()
        );
        let freezing = sql!("SELECT * FROM {change} WHERE {is_freezing}", change, is_freezing);
        let freezing = database.query("freezing".into(), &freezing)?;
        if freezing.count == 0 {
            return Ok(Vec::new());
        }
        if self.timeline.is_exact && !self.condition.can_release && self.can_read_earlier_sources()? {
            let mut periods = Vec::new();
            self.find_periods(database, &freezing, &self.timeline.moments, &mut periods)?;
            if periods.len() <= MOST_RECOMPUTES {
                return self.recomputed(database, &periods);
            }
        }
        Ok(vec![self.without_deletes(change, &is_freezing)])
    }

    /// Adds the pairs of neighbouring moments between which one of the rows froze. Stops once they are too many.
    fn find_periods(
        &self,
        database: &mut PgRuntime,
        rows: &Rows,
        moments: &[Timestamp],
        periods: &mut Vec<[Timestamp; 2]>,
    ) -> Result<()> {
        let period = [moments[0], moments[moments.len() - 1]];
        let any = sql!("SELECT FROM {rows} WHERE {froze} LIMIT 1", rows, froze = self.froze_in(period));
        if periods.len() > MOST_RECOMPUTES || database.query("any_froze".into(), &any)?.count == 0 {
            return Ok(());
        }
        if moments.len() == 2 {
            periods.push(period);
            return Ok(());
        }
        let middle = moments.len() / 2;
        self.find_periods(database, rows, &moments[..=middle], periods)?;
        self.find_periods(database, rows, &moments[middle..], periods)
    }

    fn froze_in(&self, [start, end]: [Timestamp; 2]) -> Sql {
        sql!("{at_end} AND NOT {at_start}", at_end = self.meets_at(end), at_start = self.meets_at(start))
    }

    /// Replaces the stored rows that froze in each period with those that the query had at its start.
    fn recomputed(&self, database: &mut PgRuntime, periods: &[[Timestamp; 2]]) -> Result<Vec<Sql>> {
        database.recomputed = Some("the clock made rows immutable between two commits that changed the sources".into());
        let stored = database.fetch("all_stored".into(), self.store, None)?;
        let columns = Sql::list(&self.store.columns);
        let mut queries = Vec::new();
        for (number, &period) in periods.iter().enumerate() {
            let mut sources = BTreeMap::new();
            for subscription in &self.prepared.subscriptions {
                sources.insert(subscription.log.source, self.source_as_of(database, subscription, period[0])?);
            }
            let earlier = sql!(
                "SELECT {columns}, 1 AS w FROM ({query}) AS earlier{names} WHERE {froze}",
                columns,
                query = query::substituted(&self.prepared.definition.sql, &sources)?,
                names = self.store.aliases(),
                froze = self.froze_in(period)
            );
            let earlier = database.query(format!("earlier_{number}"), &earlier)?;
            queries.push(sql!("TABLE {earlier}", earlier));
            queries.push(sql!(
                "SELECT {columns}, -1 FROM {stored} WHERE {froze}",
                columns,
                stored,
                froze = self.froze_in(period)
            ));
        }
        Ok(queries)
    }

    /// A query that relies on a source's primary key, to leave a column out of `GROUP BY`, cannot read other rows.
    fn can_read_earlier_sources(&self) -> Result<bool> {
        let mut sources = BTreeMap::new();
        for subscription in &self.prepared.subscriptions {
            let source = subscription.log.source;
            sources.insert(source, sql!("TABLE {name}", name = source.name()?));
        }
        query::is_valid(&query::substituted(&self.prepared.definition.sql, &sources)?)
    }

    /// A query for the rows that a source had at that moment. The columns that are not logged are NULL.
    fn source_as_of(&self, database: &mut PgRuntime, subscription: &Subscription, moment: Timestamp) -> Result<Sql> {
        let source = subscription.log.source;
        let logged = Col::numbered(subscription.columns.len());
        let names = subscription.columns.iter().zip(&logged);
        let mut weighted = vec![sql!(
            "SELECT {list} FROM {source}",
            list = Sql::list(
                names
                    .clone()
                    .map(|(name, column)| sql!("{name} AS {column}", name = Sql::name(name), column))
                    .chain([sql!("1 AS w")])
            ),
            source = source.name()?
        )];
        if let (Some(frontier), Some(commits)) = (&subscription.frontier, &self.timeline.commits) {
            let aliases: Vec<_> = names.clone().map(|(name, column)| (name.as_str(), column.to_string())).collect();
            let is_later = |transaction| commits.get(&transaction).is_some_and(|&at| at > moment);
            let later = Log::from(subscription.log).net_changes_of(frontier, &aliases, is_later)?;
            let later = database.keep(format!("later_{}", source.id()), later)?;
            let undone = logged.iter().map(|column| sql!("{column}", column)).chain([sql!("-w")]);
            weighted.push(sql!("SELECT {undone} FROM {later}", undone = Sql::list(undone), later));
        }
        let outputs = source.columns().into_iter().map(|column| {
            let value = match names.clone().find(|(name, _)| **name == column.name) {
                Some((_, logged)) => sql!("{logged}", logged),
                None => sql!("CAST(NULL AS {of})", of = column.base_type()),
            };
            sql!("{value} AS {name}", value, name = Sql::name(&column.name))
        });
        Ok(sql!(
            "SELECT {outputs} FROM (
               SELECT *, sum(w) OVER identical AS copies, row_number() OVER identical AS copy
               FROM ({weighted}) AS weighted WINDOW identical AS (PARTITION BY {image})
             ) AS counted WHERE copy <= copies",
            outputs = Sql::list(outputs),
            weighted = Sql::join(weighted, " UNION ALL "),
            image = image(&logged)
        ))
    }

    /// For when the earlier state cannot be had. A freezing row then takes every change but a purge.
    fn without_deletes(&self, change: &Rows, is_freezing: &Sql) -> Sql {
        let identity = self.key.clone().unwrap_or_else(|| self.tested_columns());
        sql!(
            "SELECT {columns}, w FROM (SELECT *, sum(w) OVER (PARTITION BY {image}) AS gain FROM {change}) AS counted
             WHERE {is_freezing} AND gain >= 0",
            columns = Sql::list(&self.store.columns),
            image = image(&identity),
            change,
            is_freezing
        )
    }
}
