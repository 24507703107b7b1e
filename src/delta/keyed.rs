//! The steps that keyed operators share: finding the keys that changed, and the rows that have them.

use super::current::subquery;
use super::engine::Engine;
use super::linear::union;
use super::runtime::Rows;
use crate::base::error::Result;
use crate::base::sql::{Sql, sql};
use crate::plan::{Col, NodeId};

/// Past this many combinations of NULL keys, one slower branch serves them all.
const MOST_BRANCHES: usize = 16;

/// A `GROUP BY` list. Without columns, all rows are one group.
pub fn grouping(columns: &[Col]) -> Sql {
    Sql::list(columns).or(sql!("()"))
}

impl Engine<'_> {
    /// The distinct keys of some rows. Without key columns there is one, if there are any rows.
    pub fn distinct_keys(&mut self, name: String, keys: &[Col], rows: &Sql) -> Result<Option<Rows>> {
        let rows = subquery(rows, sql!("changed"));
        let query = sql!(
            "SELECT {keys} FROM {rows}\nGROUP BY {all} HAVING count(*) > 0",
            keys = Sql::list(keys),
            rows,
            all = grouping(keys)
        );
        Ok(self.runtime.query(name, &query)?.unless_empty())
    }

    /// A query for the current rows of `input` that have one of the keys in `wanted`.
    pub fn rows_with_keys(&mut self, input: NodeId, keys: &[Col], wanted: &Rows) -> Result<Sql> {
        let program = self.program;
        if let Some(store) = program.stores.get(&input).filter(|store| store.key == keys) {
            let rows = self.runtime.fetch(format!("input_of_{wanted}"), store, Some(wanted))?;
            return Ok(sql!("SELECT {list} FROM {rows}", list = Sql::list(&program.plan[input].columns), rows));
        }
        let equal = |key: &Col| {
            let operator = program.plan.type_of(*key).equals.clone().unwrap_or(sql!("="));
            sql!("input.{key} {operator} wanted.{key}", key, operator)
        };
        // `IS NULL` on a row value looks at its fields, and `IS NOT DISTINCT FROM NULL` at the value itself.
        let null =
            |key: &Col| sql!("input.{key} IS NOT DISTINCT FROM NULL AND wanted.{key} IS NOT DISTINCT FROM NULL", key);
        // A condition that lets NULLs match uses neither an index nor a hash, so they get branches of their own.
        let conditions: Vec<Sql> = match self.runtime.null_patterns(wanted, keys.len(), MOST_BRANCHES)? {
            Some(patterns) => (patterns.iter())
                .map(|nulls| {
                    Sql::all(keys.iter().zip(nulls).map(|(key, &is_null)| if is_null { null(key) } else { equal(key) }))
                })
                .collect(),
            None => {
                let hash = |side: Sql| {
                    sql!(
                        "freshet.key_hash({list})",
                        list = Sql::list(keys.iter().take(100).map(|key| sql!("{side}.{key}", side, key)))
                    )
                };
                let same = keys.iter().map(|key| sql!("({equal} OR {null})", equal = equal(key), null = null(key)));
                vec![Sql::all(same.chain([sql!("{a} = {b}", a = hash(sql!("input")), b = hash(sql!("wanted")))]))]
            }
        };
        let rows = program.relation(input, sql!("input"));
        Ok(union(
            conditions
                .iter()
                .map(|on| sql!("SELECT input.* FROM {wanted} AS wanted\nJOIN {rows} ON {on}", wanted, rows, on)),
        ))
    }
}
