//! The query that turns a changelog into *states*: what each event leaves of its key.
//!
//! Events come late, twice and out of order, and a key may have very many. So each window here looks only at a row's
//! neighbours, or carries a value on from them. A refresh then reads a few stored rows for each new event.
//!
//! For example, a key has events at 1 and 5. Their states have 5 and NULL as `next_moment`. A late event at 3 adds one
//! state, and changes only the state at 1.
//!
//! The query casts no event's value, since the changelog's columns may widen.

use crate::query::OutputColumn;
use crate::scd::type2::{image_of, shown_key};
use crate::sql::{Sql, Type, sql};

/// A window's store holds its input and its results, and a table has at most 1,600 columns and one page for a row.
/// So the NULLs of a changelog that is wider than this are filled in steps.
const NARROW_COLUMNS: usize = 400;
const COLUMNS_IN_A_STEP: usize = 100;
const MOST_STORED_COLUMNS: usize = 1595;

/// A changelog. The numbers are indexes into `columns`.
pub struct Events {
    /// A query for `columns`, and then for whether the event is a delete, which is never NULL.
    pub query: Sql,
    pub columns: Vec<OutputColumn>,
    pub key: Vec<usize>,
    pub sequence: Vec<usize>,
    pub excepted: Vec<usize>,
    pub ignore_nulls: bool,
}

/// The name that a column of the changelog has within the query.
pub fn alias(index: usize) -> Sql {
    sql!("c{index}", index)
}

pub fn aliases(indexes: &[usize]) -> Sql {
    Sql::list(indexes.iter().copied().map(alias))
}

impl Events {
    pub fn names(&self, indexes: &[usize]) -> Vec<String> {
        indexes.iter().map(|&index| self.columns[index].name.clone()).collect()
    }

    /// The column that dates an event.
    pub fn moment(&self) -> Sql {
        alias(self.sequence[0])
    }

    pub fn moment_type(&self) -> &Type {
        &self.columns[self.sequence[0]].of
    }

    /// The columns that the dimension has.
    pub fn shown(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|index| !self.excepted.contains(index)).collect()
    }

    /// The columns that tell one event from another.
    pub fn identity(&self) -> Vec<usize> {
        [&self.key[..], &self.sequence].concat()
    }

    /// The columns that the dimension has besides the key and the sequence.
    pub fn payload(&self) -> Vec<usize> {
        self.shown().into_iter().filter(|index| !self.identity().contains(index)).collect()
    }

    /// The query of a type 1 dimension: the last state of each key that is not deleted.
    pub fn last_states(&self) -> Sql {
        let states = self.states(sql!("next_moment IS NULL AND NOT deleted"));
        sql!("{states}\nSELECT {list} FROM states", states, list = self.outputs())
    }

    /// The shown columns, under the changelog's names.
    pub fn outputs(&self) -> Sql {
        Sql::list(self.shown().into_iter().map(|index| {
            sql!("{column} AS {name}", column = alias(index), name = Sql::name(&self.columns[index].name))
        }))
    }

    /// A `WITH` clause that ends in `states`: what each event that meets `wanted` leaves of its key.
    ///
    /// The checks read the results of a window, so no planner can apply them to rows that the changelog's own
    /// query leaves out. They share a `CASE` with the filter, so none can apply that first and skip them.
    pub fn states(&self, wanted: Sql) -> Sql {
        let identity = self.identity();
        let payload = self.payload();
        let all = [&identity[..], &payload].concat();
        let ties = self.sequence.iter().map(|&index| sql!("{part} = lead({part}) OVER events", part = alias(index)));
        let named: Vec<(&str, Sql)> =
            identity.iter().map(|&index| (self.columns[index].name.as_str(), alias(index))).collect();
        let mut lives = Sql::default();
        let mut kept = wanted.clone();
        let mut states = sql!("checked");
        // Filling NULLs needs every event, so `wanted` applies only afterwards. Each delete begins a new `life`.
        if self.ignore_nulls {
            lives = sql!(", count(*) FILTER (WHERE deleted) OVER events AS life");
            kept = sql!("true");
            states = sql!("{filled} WHERE {wanted}", filled = self.filled(), wanted);
        }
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
            content = image_of(payload.iter().copied().map(alias).chain([sql!("deleted")])),
            query = self.query,
            numbered = Sql::list((0..self.columns.len()).map(alias)),
            moment = self.moment(),
            ties = Sql::all(ties),
            identity = aliases(&identity),
            shown = shown_key(named.iter().map(|(name, value)| (*name, value))),
            lives,
            key = aliases(&self.key),
            order = aliases(&self.sequence),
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
            let value = |&index: &usize| {
                let name = alias(index);
                if filling.contains(&index) {
                    sql!("freshet.last_known({name}) FILTER (WHERE NOT deleted) OVER lives AS {name}", name)
                } else {
                    name
                }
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
