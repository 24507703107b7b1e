//! `GROUP BY` with any aggregates. With K the keys in ΔA, and S the stored output:
//!
//! ```text
//! Δγ(A) = γ(A ⋉ K) − S ⋉ K
//! ```
//!
//! The old output is read back and not computed again: ties, floats and unordered aggregates could come
//! out another way.

use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::keyed::grouping;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{Aggregate, Col, NodeId};
use crate::sql::{Sql, sql};

pub fn over(keys: &[Col], aggregates: &[Aggregate], from: &Sql) -> Sql {
    let calls = aggregates.iter().map(|it| sql!("{call} AS {column}", call = it.call, column = it.column));
    let list = Sql::list(keys.iter().map(|key| sql!("{key}", key)).chain(calls));
    let mut grouped = keys.to_vec();
    grouped.extend(aggregates.iter().flat_map(|aggregate| &aggregate.direct).filter(|column| !keys.contains(column)));
    sql!("SELECT {list} FROM {from}\nGROUP BY {keys}", list, from, keys = grouping(&grouped))
}

pub fn refresh(
    engine: &mut Engine,
    id: NodeId,
    input: NodeId,
    keys: &[Col],
    aggregates: &[Aggregate],
) -> Result<Option<Rows>> {
    let Some(change) = engine.delta(input) else { return Ok(None) };
    let Some(changed) = engine.distinct_keys(format!("keys_{id}"), keys, &change)? else { return Ok(None) };
    let rows = subquery(&engine.rows_with_keys(input, keys, &changed)?, sql!("input"));
    let new = engine.query(format!("new_{id}"), &over(keys, aggregates, &rows))?;
    let old = engine.fetch(id, &changed)?;
    engine.write(id, Edit::Replace { old: &old, new: &new })
}
