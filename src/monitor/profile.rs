//! The rows of `freshet.profile`.

use crate::catalog::visibility::is_visible;
use crate::catalog::{definitions, refreshes};
use crate::error::{Error, Result};
use crate::pg::backend::identity::Role;
use crate::pg::relation::Relation;
use crate::profile::Step;
use std::time::Duration;

pub struct ProfileRow {
    pub step: i32,
    pub operator: String,
    pub rows_in: Option<i64>,
    pub rows_out: Option<i64>,
    pub rows_read: Option<i64>,
    pub duration: Option<Duration>,
    pub parent_step: Option<i32>,
}

impl ProfileRow {
    fn new(position: usize, step: &Step, operators: &[String], shows_details: bool) -> Self {
        let mut operator = step.work.describe(operators);
        if !shows_details && let Some(colon) = operator.find(": ") {
            operator.truncate(colon);
        }
        if step.has_run_in_parallel {
            operator += " (with parallel workers)";
        }
        let shown = |count: Option<u64>| count.filter(|_| shows_details).map(|count| count as i64);
        Self {
            step: position as i32 + 1,
            operator,
            rows_in: shown(step.rows_in),
            rows_out: shown(step.rows_out),
            rows_read: shown(step.rows_read),
            duration: step.microseconds.map(Duration::from_micros),
            parent_step: step.parent.map(|parent| parent as i32 + 1),
        }
    }
}

/// The profile of the refresh with this id, or else of the last one that succeeded.
pub fn profile(table: Relation, id: Option<i64>) -> Result<Vec<ProfileRow>> {
    definitions::get(table)?;
    if !is_visible(table) {
        return Err(Error::NotReadable(table.described()));
    }
    let (profile, operators) = match (refreshes::find_profile(table, id)?, id) {
        (None, Some(id)) => return Err(Error::NoSuchRefresh { table: table.to_string(), id }),
        (Some((Some(profile), operators)), _) => (profile, operators),
        _ => return Ok(Vec::new()),
    };
    // The counts tell of the sources, and an old operator may quote a constant that the query no longer has.
    let shows_details = table.owner()?.is_held() || Role::monitor().is_held();
    let steps = profile.steps.iter().enumerate();
    Ok(steps.map(|(position, step)| ProfileRow::new(position, step, &operators, shows_details)).collect())
}
