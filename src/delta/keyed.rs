//! The steps that keyed operators share: finding the keys that changed, and the rows that have them.

use super::current::subquery;
use super::engine::Engine;
use super::operators::linear::{union, weighted};
use super::runtime::Rows;
use crate::error::Result;
use crate::plan::{Col, NodeId, Plan};
use crate::sql::{Sql, sql};

/// Past this many combinations of NULL keys, one slower branch serves them all.
const MOST_BRANCHES: usize = 16;

/// The planner weighs each equality of a join against the others, which takes minutes for a thousand. An index
/// has at most this many columns.
const MOST_EQUALITIES: usize = 32;

/// A `GROUP BY` list. Without columns, all rows are one group.
pub fn grouping(columns: &[Col]) -> Sql {
    Sql::list(columns).or(sql!("()"))
}

/// A function takes 100 arguments at most, and at least one.
pub fn key_hash(values: impl Iterator<Item = Sql>) -> Sql {
    sql!("freshet.key_hash({list})", list = Sql::list(values.take(100)).or(sql!("0")))
}

fn equal(plan: &Plan, key: Col) -> Sql {
    sql!("input.{key} {operator} wanted.{key}", key, operator = plan.type_of(key).equals.clone().unwrap_or(sql!("=")))
}

/// `IS NULL` on a row value looks at its fields, and `IS NOT DISTINCT FROM NULL` at the value itself.
fn both_null(key: Col) -> Sql {
    sql!("input.{key} IS NOT DISTINCT FROM NULL AND wanted.{key} IS NOT DISTINCT FROM NULL", key)
}

/// That `input` and `wanted` have the same key, NULLs included. A hash join or an index on the hash serves it.
pub fn same_key(plan: &Plan, keys: &[Col]) -> Sql {
    let hash = |side: Sql| key_hash(keys.iter().map(|key| sql!("{side}.{key}", side, key)));
    let hashes = (!keys.is_empty()).then(|| sql!("{a} = {b}", a = hash(sql!("input")), b = hash(sql!("wanted"))));
    Sql::all(
        hashes.into_iter().chain(
            keys.iter().map(|&key| sql!("({equal} OR {null})", equal = equal(plan, key), null = both_null(key))),
        ),
    )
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
        Ok(self.query(name, &query)?.unless_empty())
    }

    /// A query for the current rows of `input` that have one of the keys in `wanted`.
    pub fn rows_with_keys(&mut self, input: NodeId, keys: &[Col], wanted: &Rows) -> Result<Sql> {
        let program = self.program;
        if let Some(store) = program.stores.get(&input).filter(|store| store.key == keys) {
            let mut rows = self.runtime.fetch(format!("input_of_{wanted}"), store, Some(wanted))?;
            let columns = &program.plan[input].columns;
            if let Some(unwritten) = self.delta(input).filter(|_| self.runtime.is_preview()) {
                let (unwritten, on) = (subquery(&unwritten, sql!("input")), same_key(&program.plan, keys));
                let both = union([
                    sql!("SELECT {list} FROM {rows}", list = weighted(columns, sql!("1 AS w")), rows),
                    sql!("SELECT input.* FROM {wanted} AS wanted JOIN {unwritten} ON {on}", wanted, unwritten, on),
                ]);
                rows = self.net(format!("new_input_of_{wanted}"), columns, &both)?;
            }
            return Ok(sql!("SELECT {list} FROM {rows}", list = Sql::list(columns), rows));
        }
        // A condition that lets NULLs match uses neither an index nor a hash, so they get branches of their own.
        let branch = |nulls: &Vec<bool>| {
            let mut tests = Vec::new();
            for (&key, &is_null) in keys.iter().zip(nulls) {
                tests.push(if is_null { both_null(key) } else { equal(&program.plan, key) });
            }
            if tests.len() > MOST_EQUALITIES {
                let rest = Sql::all(tests.split_off(MOST_EQUALITIES));
                tests.push(sql!("({rest}) IS TRUE", rest));
            }
            Sql::all(tests)
        };
        let conditions: Vec<Sql> = match self.runtime.null_patterns(wanted, keys.len(), MOST_BRANCHES)? {
            Some(patterns) => patterns.iter().map(branch).collect(),
            None => vec![same_key(&program.plan, keys)],
        };
        let rows = program.relation(input, sql!("input"));
        Ok(union(
            conditions
                .iter()
                .map(|on| sql!("SELECT input.* FROM {wanted} AS wanted\nJOIN {rows} ON {on}", wanted, rows, on)),
        ))
    }
}
