//! The logical subscriptions that are not up to date with their publishers. `sql/monitoring/subscriptions.sql` explains
//! how that is told.

use super::installation::table;
use super::statements::{finds_row, query, update};
use crate::error::Result;
use crate::pg::backend::spi;
use crate::pg::backend::time::Timestamp;
use crate::pg::relation::Relation;
use crate::pg::transaction;
use crate::sql::QualifiedName;

/// A table that lacks what its subscription has yet to bring.
#[derive(Clone)]
pub struct Stall {
    pub table: Relation,
    pub subscription: String,
    /// In the words of `freshet.health`.
    pub cause: String,
    /// `None` if the subscription has no worker, and no scheduler has seen that.
    pub since: Option<Timestamp>,
}

/// The oldest come last. A standby has no workers to look at, so it goes by what the primary has noted.
pub fn all() -> Result<Vec<Stall>> {
    let sql = "
        WITH stalls AS (
            SELECT p.subscription, p.copied, p.cause, coalesce(greatest(n.since, p.caught_up_at), p.sent_at) AS since
            FROM freshet.present_stalls p
            LEFT JOIN freshet.noted_stalls n ON n.subscription = p.subscription AND n.copied IS NOT DISTINCT FROM p.copied
            WHERE NOT $1
            UNION ALL
            SELECT subscription, copied, 'subscription_behind', since FROM freshet.noted_stalls WHERE $1)
        SELECT srrelid::regclass AS name, subscription, cause, since
        FROM stalls JOIN pg_subscription s ON subname = subscription JOIN pg_subscription_rel ON srsubid = s.oid
        WHERE copied IS NULL OR copied = srrelid
        ORDER BY since DESC, cause";
    let stalls = if_any_subscription(|| {
        query(sql, &[&transaction::in_recovery()], |row| {
            Ok(Stall {
                table: row.get("name")?,
                subscription: row.get("subscription")?,
                cause: row.get("cause")?,
                since: row.get("since")?,
            })
        })
    })?;
    Ok(stalls.unwrap_or_default())
}

/// When the oldest stall that the scheduler has noted began. This runs no SQL.
pub fn oldest_noted() -> Result<Option<Timestamp>> {
    Ok(spi::scan(table("noted_stalls")?, |row| row.get::<Option<Timestamp>>("since"))?.into_iter().flatten().min())
}

/// Notes when each new stall began, and forgets those that are over. Only the scheduler calls this.
pub fn note() -> Result<()> {
    let sql = "
        WITH present AS MATERIALIZED (TABLE freshet.present_stalls),
        ended AS (
            DELETE FROM freshet.noted_stalls n WHERE NOT EXISTS (
                SELECT FROM present p WHERE p.subscription = n.subscription AND p.copied IS NOT DISTINCT FROM n.copied))
        INSERT INTO freshet.noted_stalls
        SELECT subscription, copied, least(sent_at, clock_timestamp()) FROM present p WHERE NOT EXISTS (
            SELECT FROM freshet.noted_stalls n
            WHERE p.subscription = n.subscription AND p.copied IS NOT DISTINCT FROM n.copied)";
    if_any_subscription(|| update(sql, &[]))?;
    Ok(())
}

/// Does nothing either while DDL on a subscription has locked PostgreSQL's catalogs, which it may do until a publisher
/// answers.
fn if_any_subscription<T>(work: impl FnOnce() -> Result<T>) -> Result<Option<T>> {
    let catalog = |name| Relation::get(&QualifiedName::new("pg_catalog", name));
    let catalogs = [catalog("pg_subscription")?, catalog("pg_subscription_rel")?];
    let work_if_any = || {
        let any = "SELECT WHERE EXISTS (TABLE pg_subscription_rel) OR EXISTS (TABLE freshet.noted_stalls)";
        finds_row(any, &[])?.then(work).transpose()
    };
    Relation::unless_locked(&catalogs, work_if_any).unwrap_or(Ok(None))
}
