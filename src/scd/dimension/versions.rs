//! The query of a type 2 dimension, which folds the states of each key into versions.
//!
//! A version is a run of states with the same tracked values. Finding where a run began would read the whole run. So
//! the query first keeps only the states that start or end a run. A run's start is then the neighbour of its end.
//!
//! | At | State | `starts` | `ends` | Version |
//! |---|---|---|---|---|
//! | 1 | free | yes | | |
//! | 2 | free | | | |
//! | 3 | free | | yes | free, from 1 to 4 |
//! | 4 | pro | yes | yes | pro, from 4 on |

use super::events::{Events, alias, aliases};
use crate::catalog::builder_options::Type2Options;
use crate::error::Result;
use crate::scd::key_part::{KeyedTable, Spellings};
use crate::scd::surrogate::SurrogateKeys;
use crate::scd::type2::{self, image_of};
use crate::sql::{Sql, sql};

/// The surrogate keys of a row of `runs`.
pub fn surrogate_keys(events: &Events, table: &KeyedTable) -> Result<SurrogateKeys> {
    let entity = events.key.iter().map(|&index| (alias(index), &events.columns[index].of)).collect();
    let keys = SurrogateKeys::new(table, entity, (sql!("since"), events.moment_type()), Spellings::Merged)?;
    keys.refuse_faults(&events.names(&events.identity()))?;
    Ok(keys)
}

/// A version has the values of the last state of its run.
pub fn query(events: &Events, tracked: &[usize], options: &Type2Options, keys: &SurrogateKeys) -> Sql {
    let [version_sk, durable_sk, valid_from, valid_to, is_current] = type2::added_names(options);
    let moment = events.moment();
    let is_last_of_its_moment = sql!("next_moment IS DISTINCT FROM {moment}", moment);
    // `coalesce` drops a domain, which might refuse the NULL.
    let next_moment = sql!("coalesce(next_moment, NULL)");
    sql!(
        "{states}, marked AS (
  SELECT *, CASE WHEN deleted THEN ''::bytea ELSE {mark} END AS mark FROM states
), bounded AS (
  SELECT *, mark IS DISTINCT FROM lag(mark) OVER moments AS starts, mark IS DISTINCT FROM lead(mark) OVER moments AS ends
  FROM marked WINDOW moments AS (PARTITION BY {key} ORDER BY {moment})
), runs AS (
  SELECT *, CASE WHEN starts THEN {moment} ELSE lag({moment}) OVER (PARTITION BY {key} ORDER BY {moment}) END AS since
  FROM bounded WHERE (starts OR ends) AND NOT deleted
)
SELECT {list},
  {version_key} AS {version_sk}, {durable_key} AS {durable_sk},
  since AS {valid_from}, {until} AS {valid_to}, next_moment IS NULL AS {is_current}
FROM runs WHERE ends",
        states = events.states(is_last_of_its_moment),
        mark = image_of(tracked.iter().copied().map(alias)),
        key = aliases(&events.key),
        moment,
        list = events.outputs(),
        version_key = keys.version_key(),
        durable_key = keys.durable_key(),
        until = type2::valid_to(&options.versions, events.moment_type(), &sql!("since"), next_moment),
        version_sk,
        durable_sk,
        valid_from,
        valid_to,
        is_current
    )
}
