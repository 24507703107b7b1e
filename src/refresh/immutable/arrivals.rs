//! New rows that meet the condition already.
//!
//! With `immutable_where => state = 'closed'`, the row `(7, 'closed')` arrives. If `(7, 'open')` leaves in the same
//! change, an update has frozen the row, and its last version is written. If an immutable row 7 leaves, the source
//! has edited that row, which is ignored. Otherwise the row is new. It is left out if it never was mutable, and
//! inserted if it may have been, between two refreshes.

use super::{Screening, image};
use crate::capture::Log;
use crate::delta::{Rows, Runtime};
use crate::error::Result;
use crate::plan::Col;
use crate::refresh::runtime::PgRuntime;
use crate::sql::{Sql, sql};

impl Screening<'_> {
    /// A query for those of the immutable rows that are to be inserted, if any may be.
    pub(super) fn admitted_arrivals(
        &self,
        database: &mut PgRuntime,
        mutable: &Rows,
        immutable: &Rows,
    ) -> Result<Option<Sql>> {
        let tested = self.tested_columns();
        // No update can freeze a row if the condition reads only its key.
        let tests_only_key = self.key.as_ref().is_some_and(|key| tested.iter().all(|column| key.contains(column)));
        if tests_only_key || immutable.count == 0 {
            return Ok(None);
        }
        let arrivals = database.query("arrivals".into(), &sql!("SELECT * FROM {immutable} WHERE w > 0", immutable))?;
        if arrivals.count == 0 {
            return Ok(None);
        }
        let ways = match &self.key {
            Some(key) => self.ways_with_key(database, key, &arrivals, mutable, immutable)?,
            None => self.ways_without_key(mutable, immutable)?,
        };
        // Each way is a query of its own, which the planner can make a hash join.
        let numbered = sql!("SELECT *, row_number() OVER () AS arrival FROM {arrivals}", arrivals);
        let numbered = database.query("numbered".into(), &numbered)?;
        let admitted = ways.iter().map(|way| sql!("SELECT arrival FROM {numbered} AS new WHERE {way}", numbered, way));
        Ok(Some(sql!(
            "SELECT {columns}, w FROM {numbered} WHERE arrival IN ({admitted})",
            columns = Sql::list(&self.store.columns),
            numbered,
            admitted = Sql::join(admitted, " UNION ALL ")
        )))
    }

    /// Conditions on the row `new`, any of which admits it.
    fn ways_with_key(
        &self,
        database: &mut PgRuntime,
        key: &[Col],
        arrivals: &Rows,
        mutable: &Rows,
        immutable: &Rows,
    ) -> Result<Vec<Sql>> {
        let mut ways = vec![loses_row_like(mutable, key)];
        if self.timeline.commits.is_none() || self.may_hide_states()? {
            let mut is_new = vec![sql!("NOT {is_edit}", is_edit = has_departure_like(immutable, key))];
            // The source may have purged the row at an earlier time, and now has it again.
            if !self.is_whole {
                is_new.push(sql!("NOT {is_stored}", is_stored = self.is_stored(database, key, arrivals)?));
            }
            ways.push(Sql::all(is_new));
        }
        Ok(ways)
    }

    /// Without a key, a row is known by the columns that the condition does not read, or else by the first of them.
    fn ways_without_key(&self, mutable: &Rows, immutable: &Rows) -> Result<Vec<Sql>> {
        let tested = self.tested_columns();
        let others: Vec<Col> = self.store.columns.iter().copied().filter(|column| !tested.contains(column)).collect();
        let mut ways = vec![loses_row_like(mutable, &others)];
        if let [first, _, ..] = others[..] {
            let is_edit = has_departure_like(immutable, &[first]);
            ways.push(sql!("{is_update} AND NOT {is_edit}", is_update = loses_row_like(mutable, &[first]), is_edit));
        }
        let may_have_been_mutable = if self.may_hide_states()? { sql!("true") } else { loses_row_like(mutable, &[]) };
        let is_edit = has_departure_like(immutable, &tested);
        ways.push(sql!("{may_have_been_mutable} AND NOT {is_edit}", may_have_been_mutable, is_edit));
        Ok(ways)
    }

    fn is_stored(&self, database: &mut PgRuntime, key: &[Col], arrivals: &Rows) -> Result<Sql> {
        if self.store.key.len() == key.len() && key.iter().all(|column| self.store.key.contains(column)) {
            let stored = database.fetch("namesakes".into(), self.store, Some(arrivals))?;
            return Ok(has_row_like(&sql!("SELECT {image} AS image FROM {stored}", image = image(key), stored), key));
        }
        // The key is that of an index of the user's.
        let same_key = key.iter().map(|column| sql!("stored.{column} = new.{column}", column));
        let table = self.store.relation(sql!("stored"));
        Ok(sql!("EXISTS (SELECT FROM {table} WHERE {same_key})", table, same_key = Sql::all(same_key)))
    }

    /// Whether the logs show that the query may have had rows, between two commits, that no refresh has seen.
    fn may_hide_states(&self) -> Result<bool> {
        let Some(commits) = &self.timeline.commits else { return Ok(false) };
        if !self.timeline.is_exact {
            return Ok(true);
        }
        if commits.len() < 2 {
            return Ok(false);
        }
        let (Ok(plan), [source]) = (&self.prepared.compiled.analysis.plan, &self.prepared.subscriptions[..]) else {
            return Ok(true);
        };
        if plan.scans().count() > 1 || plan.below(plan.root).into_iter().any(|node| plan[node].op.is_stored()) {
            return Ok(true);
        }
        // Each row comes from one row of the source, so a hidden one comes from a row that came and went.
        let Some(frontier) = &source.frontier else { return Ok(true) };
        let log = Log::from(source.log);
        let columns: Vec<(&str, String)> = source.columns.iter().map(|name| (name.as_str(), name.clone())).collect();
        Ok(log.net_changes(frontier, &columns)?.count() < log.backlog(frontier, &source.columns)?.changes)
    }
}

/// Whether more rows leave than come that are identical to `new` in these columns.
fn loses_row_like(change: &Rows, columns: &[Col]) -> Sql {
    let image = image(columns);
    has_row_like(&sql!("SELECT {image} AS image FROM {change} GROUP BY 1 HAVING sum(w) < 0", image, change), columns)
}

fn has_departure_like(change: &Rows, columns: &[Col]) -> Sql {
    has_row_like(&sql!("SELECT {image} AS image FROM {change} WHERE w < 0", image = image(columns), change), columns)
}

/// `images` is a query with only the column `image`, so other names are those of `new`.
fn has_row_like(images: &Sql, columns: &[Col]) -> Sql {
    sql!("EXISTS (SELECT FROM ({images}) AS other WHERE other.image = {image})", images, image = image(columns))
}
