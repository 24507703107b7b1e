//! The query that a dimension is. Unless NULLs are ignored, each of its windows looks only at a row's
//! neighbours, so that a refresh reads a few stored rows for each event, however many its key has.
//!
//! It casts no event's value, since the changelog's columns may widen.

use crate::query::OutputColumn;
use crate::scd::surrogate::SurrogateKeys;
use crate::scd::type2::{Added, fingerprint, shown_key};
use crate::sql::{Sql, sql};

/// A window's store holds its input and its results, and a table has at most 1,600 columns and one page for a row.
/// So the NULLs of a changelog that is wider than this are filled in steps.
const NARROW_COLUMNS: usize = 400;
const COLUMNS_IN_A_STEP: usize = 100;
const MOST_STORED_COLUMNS: usize = 1595;

/// A changelog. The numbers are indexes into `columns`.
pub struct Events {
    /// Has `columns` and then whether the event is a delete, which is never NULL.
    pub query: Sql,
    pub columns: Vec<OutputColumn>,
    pub key: Vec<usize>,
    pub sequence: Vec<usize>,
    pub excepted: Vec<usize>,
    pub ignore_nulls: bool,
}

fn alias(index: usize) -> Sql {
    sql!("c{index}", index)
}

fn aliases(indexes: &[usize]) -> Sql {
    Sql::list(indexes.iter().copied().map(alias))
}

impl Events {
    /// The columns that the dimension has.
    pub fn shown(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|index| !self.excepted.contains(index)).collect()
    }

    fn identity(&self) -> Vec<usize> {
        [&self.key[..], &self.sequence].concat()
    }

    /// Those that it has beside the key and the sequence.
    pub fn payload(&self) -> Vec<usize> {
        self.shown().into_iter().filter(|index| !self.identity().contains(index)).collect()
    }

    /// Type 1: the last state of each key that is not deleted.
    pub fn latest(&self) -> Sql {
        sql!(
            "{states}\nSELECT {list} FROM states",
            states = self.states(sql!("next_moment IS NULL AND NOT deleted")),
            list = self.outputs()
        )
    }

    /// Type 2: a version is a run of states with the same tracked values, and has the values of the last.
    pub fn versions(&self, tracked: &[usize], added: &Added, keys: &SurrogateKeys) -> Sql {
        let [version_sk, durable_sk, valid_from, valid_to, is_current] = added.names.each_ref().map(|it| Sql::name(it));

        let of = &self.columns[self.sequence[0]].of;
        // `coalesce` drops a domain, which might refuse the NULL.
        let until = added.valid_to(of, &sql!("since"), sql!("coalesce(next_moment, NULL)"));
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
            version_key = keys.version_key(),
            durable_key = keys.durable_key(),
            states = self.states(sql!("next_moment IS DISTINCT FROM {it}", it = alias(self.sequence[0]))),
            mark = fingerprint(tracked.iter().copied().map(alias)),
            key = aliases(&self.key),
            moment = alias(self.sequence[0]),
            list = self.outputs(),
            until,
            version_sk,
            durable_sk,
            valid_from,
            valid_to,
            is_current
        )
    }

    /// The surrogate keys of a row of `runs`.
    pub fn surrogate_keys(&self, id: i32) -> SurrogateKeys<'_> {
        let entity = self.key.iter().map(|&index| (alias(index), &self.columns[index].of)).collect();
        SurrogateKeys::new(id, entity, (sql!("since"), &self.columns[self.sequence[0]].of))
    }

    fn outputs(&self) -> Sql {
        let output =
            |index: usize| sql!("{it} AS {name}", it = alias(index), name = Sql::name(&self.columns[index].name));
        Sql::list(self.shown().into_iter().map(output))
    }

    /// A `WITH` clause that ends in `states`: what each event that meets `wanted` leaves of its key.
    ///
    /// The checks read the results of a window, so no planner can apply them to rows that the changelog's own
    /// query leaves out. They share a `CASE` with the filter, so none can apply that first and skip them.
    fn states(&self, wanted: Sql) -> Sql {
        let (identity, payload) = (self.identity(), self.payload());
        let all = [&identity[..], &payload].concat();
        let (key, order) = (aliases(&self.key), aliases(&self.sequence));
        let ties = self.sequence.iter().map(|&index| sql!("{it} = lead({it}) OVER events", it = alias(index)));
        let names: Vec<(&str, Sql)> = identity.iter().map(|&it| (self.columns[it].name.as_str(), alias(it))).collect();
        let (lives, kept, states) = match self.ignore_nulls {
            false => (Sql::default(), wanted, sql!("checked")),
            true => (
                sql!(", count(*) FILTER (WHERE deleted) OVER events AS life"),
                sql!("true"),
                sql!("{filled} WHERE {wanted}", filled = self.filled(), wanted),
            ),
        };
        sql!(
            "WITH events AS (
  SELECT {all}, deleted, {content} AS content FROM (
{query}
  ) AS changelog({numbered}, deleted)
), ordered AS (
  SELECT *, lead({moment}) OVER events AS next_moment, {ties} AS is_tied, lead(content) OVER events AS next_content{lives}
  FROM events WINDOW events AS (PARTITION BY {key} ORDER BY {order})
), checked AS (
  SELECT * FROM ordered WHERE CASE
    WHEN num_nulls({identity}) > 0 THEN freshet.refuse_null_key({shown})
    WHEN is_tied AND content <> next_content THEN freshet.refuse_repeated_key({shown})
    ELSE {kept} END
), states AS (
  SELECT {all}, deleted, next_moment FROM {states}
)",
            all = aliases(&all),
            content = fingerprint(payload.iter().copied().map(alias).chain([sql!("deleted")])),
            query = self.query,
            numbered = Sql::list((0..self.columns.len()).map(alias)),
            moment = alias(self.sequence[0]),
            ties = Sql::all(ties),
            identity = aliases(&identity),
            shown = shown_key(names.iter().map(|(name, value)| (*name, value))),
            lives,
            key,
            order,
            kept,
            states
        )
    }

    /// The events with each NULL replaced by the last value since the key was deleted.
    fn filled(&self) -> Sql {
        let payload = self.payload();
        let all = [&self.identity()[..], &payload].concat();
        let room = MOST_STORED_COLUMNS.saturating_sub(all.len()).clamp(1, COLUMNS_IN_A_STEP);
        let step = if all.len() <= NARROW_COLUMNS { NARROW_COLUMNS } else { room };
        let mut rows = sql!("checked");
        for filling in payload.chunks(step) {
            let value = |&index: &usize| match filling.contains(&index) {
                true => sql!(
                    "freshet.last_known({name}) FILTER (WHERE NOT deleted) OVER lives AS {name}",
                    name = alias(index)
                ),
                false => alias(index),
            };
            rows = sql!(
                "(
    SELECT {list}, deleted, next_moment, life
    FROM {rows} WINDOW lives AS (PARTITION BY {key}, life ORDER BY {order})
  ) AS filled",
                list = Sql::list(all.iter().map(value)),
                rows,
                key = aliases(&self.key),
                order = aliases(&self.sequence)
            );
        }
        rows
    }
}
