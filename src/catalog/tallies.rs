//! Running totals of each table's refreshes. A busy database has millions of records, which no view could add up in time.
//!
//! A row changes only under the table's refresh lock. The row of a source that has stalled is the scheduler's alone.

use super::installation::table;
use super::raw::by_key::{self, ColumnValue};
use super::refreshes::{Action, Ending};
use super::statements::{latest, query, row_with, update};
use crate::error::Result;
use crate::pg::backend::spi::Row;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::timing::lag_record::{Hour, LagRecord, Peak};
use std::collections::BTreeMap;
use std::time::Duration;

/// A row of `freshet.tallies`.
#[derive(Default)]
struct Tally {
    refreshes: i64,
    full_refreshes: i64,
    failures: i64,
    duration: Duration,
    failing_since: Option<Timestamp>,
    /// `None` until a refresh has succeeded.
    lags: Option<LagRecord>,
}

/// Counts a refresh that ends now. The table was complete up to `complete_up_to` before it.
pub fn count(name: Relation, started_at: Timestamp, complete_up_to: Option<Timestamp>, ending: &Ending) -> Result<()> {
    match ending {
        Ending::Succeeded { outcome, .. } => count_success(name, started_at, complete_up_to, outcome.action),
        Ending::Failed(_) => count_failure(name, started_at),
        // The table itself was not refreshed, and is not locked.
        Ending::UpstreamFailed(_) => Ok(()),
    }
}

fn count_success(
    name: Relation,
    started_at: Timestamp,
    complete_up_to: Option<Timestamp>,
    action: Action,
) -> Result<()> {
    let target = latest(|| row_with("definitions", ("name", &name), |row| row.get::<Option<Duration>>("lag")))?;
    let now = Timestamp::now();
    change(name, |tally| {
        tally.refreshes += 1;
        tally.full_refreshes += i64::from(action == Action::Full);
        tally.duration += now.since(started_at);
        tally.failing_since = None;
        let lags = tally.lags.get_or_insert_with(|| LagRecord::starting_at(now.moment()));
        lags.note(now.moment(), now.since(complete_up_to.unwrap_or(now)), target.flatten());
    })
}

/// The table's definition has counted the failure already.
fn count_failure(name: Relation, started_at: Timestamp) -> Result<()> {
    let in_a_row = latest(|| row_with("definitions", ("name", &name), |row| row.get::<i32>("failures")))?;
    change(name, |tally| {
        tally.failures += 1;
        tally.duration += Timestamp::now().since(started_at);
        if in_a_row <= Some(1) {
            tally.failing_since = Some(started_at);
        }
    })
}

/// Notes that a logical subscription has kept changes from a source, between these two times.
pub fn count_stall(source: Relation, since: Timestamp, until: Timestamp) -> Result<()> {
    change(source, |tally| {
        let lags = tally.lags.get_or_insert_with(|| LagRecord::starting_at(since.moment()));
        lags.note(until.moment(), until.since(since), None);
    })
}

pub fn delete_those_of_former_sources() -> Result<()> {
    let sql = "
        DELETE FROM freshet.tallies
        WHERE name NOT IN (SELECT name FROM freshet.definitions UNION ALL SELECT source FROM freshet.dependencies)";
    update(sql, &[])
}

pub fn lag_records() -> Result<BTreeMap<Relation, LagRecord>> {
    let rows = query("SELECT * FROM freshet.tallies", &[], |row| Ok((row.get("name")?, read_lags(row)?)))?;
    Ok(rows.into_iter().filter_map(|(name, lags)| Some((name, lags?))).collect())
}

pub fn lag_record(name: Relation) -> Result<Option<LagRecord>> {
    Ok(latest(|| row_with("tallies", ("name", &name), read_lags))?.flatten())
}

pub fn delete(name: Relation) -> Result<()> {
    update("DELETE FROM freshet.tallies WHERE name = $1", &[&name])
}

fn change(name: Relation, edit: impl FnOnce(&mut Tally)) -> Result<()> {
    let key: ColumnValue = ("name", &name);
    let mut tally = latest(|| row_with("tallies", key, read))?.unwrap_or_default();
    edit(&mut tally);
    let lags = tally.lags.as_ref();
    let fields: [ColumnValue; _] = [
        key,
        ("refreshes", &tally.refreshes),
        ("full_refreshes", &tally.full_refreshes),
        ("failures", &tally.failures),
        ("duration", &tally.duration),
        ("failing_since", &tally.failing_since),
        ("lags_since", &lags.map(|lags| Timestamp::at(lags.since))),
        ("lags_until", &lags.map(|lags| Timestamp::at(lags.until))),
        ("hours", &lags.map(stored_hours)),
    ];
    let tallies = table("tallies")?;
    latest(|| {
        let was_there = by_key::update(tallies, key, &fields)?;
        if was_there { Ok(()) } else { by_key::insert(tallies, &fields) }
    })
}

fn read(row: &Row) -> Result<Tally> {
    Ok(Tally {
        refreshes: row.get("refreshes")?,
        full_refreshes: row.get("full_refreshes")?,
        failures: row.get("failures")?,
        duration: row.get("duration")?,
        failing_since: row.get("failing_since")?,
        lags: read_lags(row)?,
    })
}

fn stored_hours(lags: &LagRecord) -> Vec<i64> {
    let mut numbers = Vec::new();
    for (&number, Hour { peak, late }) in &lags.hours {
        numbers.push(number.into());
        numbers.extend([peak.lag, peak.at, *late].map(|length| length.as_micros() as i64));
    }
    numbers
}

fn read_lags(row: &Row) -> Result<Option<LagRecord>> {
    let Some(numbers) = row.get::<Option<Vec<i64>>>("hours")? else { return Ok(None) };
    let mut hours = BTreeMap::new();
    for &[number, lag, at, late] in numbers.as_chunks().0 {
        let [lag, at, late] = [lag, at, late].map(|microseconds| Duration::from_micros(microseconds as u64));
        hours.insert(number as u32, Hour { peak: Peak { lag, at }, late });
    }
    let since = row.get::<Timestamp>("lags_since")?.moment();
    let until = row.get::<Timestamp>("lags_until")?.moment();
    Ok(Some(LagRecord { since, until, hours }))
}
