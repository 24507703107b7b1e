//! Decides which part of a change reaches a table that has `immutable_where`.
//!
//! A row is *immutable* if it met the condition before the first pending commit, and then no change reaches it. It
//! is *mutable* if it still did not meet the condition at the last pending commit, and then it follows the query.
//! Two kinds of row need more thought:
//!
//! - `arrivals.rs`: an update makes a row meet the condition. The new version looks like a late insert into the
//!   immutable rows, but it must be written, or the row would vanish.
//! - `freezing.rs`: the clock makes a row meet the condition between two pending commits. The row must get the changes
//!   before that moment, and none after it.

mod arrivals;
mod freezing;
mod timeline;

use super::install::ReadyTable;
use super::runtime::PgRuntime;
use crate::delta::{Edit, Rows, Runtime};
use crate::error::Result;
use crate::pg::backend::time::Timestamp;
use crate::physical::StateTable;
use crate::plan::Col;
use crate::query::Condition;
use crate::sql::{Sql, sql};
use timeline::Timeline;

/// A change to the table, on its way to being written.
struct Screening<'a> {
    prepared: &'a ReadyTable,
    store: &'a StateTable,
    condition: &'a Condition,
    /// The columns of the table's best key, if it has one.
    key: Option<Vec<Col>>,
    timeline: Timeline,
    /// Whether the change is the difference between the query and the whole table.
    is_whole: bool,
}

/// The weighted rows that are to be written in place of the edit.
pub fn screen(database: &mut PgRuntime, store: &StateTable, condition: &Condition, edit: Edit<&Rows>) -> Result<Rows> {
    let change = database.net_of("unscreened", store, edit)?;
    if change.count == 0 {
        return Ok(change);
    }
    let prepared = database.prepared;
    let key = prepared.row_keys()?.into_iter().next();
    let screening = Screening {
        prepared,
        store,
        condition,
        key: key.map(|key| key.columns.iter().map(|&position| store.columns[position]).collect()),
        timeline: Timeline::read(prepared)?,
        is_whole: matches!(edit, Edit::Replace { .. }),
    };
    let rows = |condition: Sql| sql!("SELECT * FROM {change} WHERE {condition}", change, condition);

    let mut mutable = vec![rows(screening.is_mutable())];
    mutable.extend(screening.freezing_rows(database, &change)?);
    let mutable = database.query("mutable".into(), &Sql::join(mutable, "\nUNION ALL "))?;
    let immutable = database.query("immutable_rows".into(), &rows(screening.is_immutable()))?;
    match screening.admitted_arrivals(database, &mutable, &immutable)? {
        Some(admitted) => {
            database.query("screened".into(), &sql!("TABLE {mutable} UNION ALL {admitted}", mutable, admitted))
        }
        None => Ok(mutable),
    }
}

/// Whether a row of the store meets the condition when the clock shows that time. It is never NULL.
pub fn meets(condition: &Condition, store: &StateTable, clock: Timestamp) -> Sql {
    let name = |column: Option<Col>| column.map_or(sql!("NULL"), |column| sql!("{column}", column));
    let columns: Vec<Sql> = store.names().into_iter().map(name).collect();
    sql!("({met} IS TRUE)", met = condition.over(&columns, &clock.to_sql()))
}

impl Screening<'_> {
    fn meets_at(&self, clock: Timestamp) -> Sql {
        meets(self.condition, self.store, clock)
    }

    fn is_mutable(&self) -> Sql {
        let at_last_commit = self.meets_at(self.timeline.last());
        let now = self.meets_at(Timestamp::transaction_start());
        sql!("(NOT ({at_last_commit} AND {now}))", at_last_commit, now)
    }

    fn is_immutable(&self) -> Sql {
        let at_first_commit = self.meets_at(self.timeline.first());
        sql!("({at_first_commit} AND NOT {is_mutable})", at_first_commit, is_mutable = self.is_mutable())
    }

    /// The columns that the condition reads.
    fn tested_columns(&self) -> Vec<Col> {
        let names = self.store.names();
        self.condition.columns.iter().filter_map(|&position| names[position]).collect()
    }
}

/// Bytes that are the same only for identical values. A function takes 100 arguments at most.
fn image(columns: &[Col]) -> Sql {
    let parts = columns.chunks(100).map(|part| sql!("freshet.row_image({list})", list = Sql::list(part)));
    sql!("({parts})", parts = Sql::join(parts, " || ").or(sql!("''::bytea")))
}
