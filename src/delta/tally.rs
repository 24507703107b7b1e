//! Running counts, sums and extremes. With S the stored rows of the keys in ΔA:
//!
//! ```text
//! count, sum:  new = S + γ(inserted) − γ(deleted)
//! min, max:    new = the better of S and γ(inserted), if that beats γ(deleted)
//! ```
//!
//! The input is read only for a key whose extreme may have left.

use super::current::subquery;
use super::engine::Engine;
use super::keyed::{grouping, key_hash};
use super::linear::{union, weighted};
use super::runtime::Rows;
use crate::base::error::Result;
use crate::base::sql::{Sql, sql};
use crate::plan::{Col, Merge, NodeId, Plan, Tally};

pub fn over(tally: &Tally, from: &Sql) -> Sql {
    totals(tally, from, None)
}

/// The measures of each group, and of each value of `apart` within it.
fn totals(tally: &Tally, from: &Sql, apart: Option<Sql>) -> Sql {
    let groups: Vec<Sql> = tally.grouping().iter().map(|column| sql!("{column}", column)).chain(apart).collect();
    let measures = tally.measures.iter().map(|it| sql!("{call} AS {column}", call = it.call, column = it.column));
    let list =
        Sql::list(groups.iter().cloned().chain([sql!("count(*) AS {count}", count = tally.count)]).chain(measures));
    sql!(
        "SELECT {list} FROM {from}\nGROUP BY {groups} HAVING count(*) > 0",
        list,
        from,
        groups = Sql::list(&groups).or(sql!("()"))
    )
}

pub fn refresh(engine: &mut Engine, id: NodeId, tally: &Tally) -> Result<Option<Rows>> {
    let Some(change) = engine.delta(tally.input) else { return Ok(None) };
    let partial =
        engine.query(format!("partial_{id}"), &totals(tally, &subquery(&change, sql!("input")), Some(sql!("w"))))?;
    let all_partial = sql!("TABLE {partial}", partial);
    let Some(keys) = engine.distinct_keys(format!("keys_{id}"), &tally.keys, &all_partial)? else { return Ok(None) };
    let old = engine.fetch(id, &keys)?;
    let columns = &engine.program.stores[&id].columns;
    let mut new =
        engine.query(format!("merged_{id}"), &merged(&engine.program.plan, tally, columns, &old, &partial))?;
    if tally.measures.iter().any(|measure| measure.merge != Merge::Add)
        && let Some(unsure) =
            engine.distinct_keys(format!("unsure_{id}"), &tally.keys, &sql!("SELECT * FROM {new} WHERE unsure", new))?
    {
        let rows = subquery(&engine.rows_with_keys(tally.input, &tally.keys, &unsure)?, sql!("input"));
        let list = Sql::list(columns);
        let sure = sql!("SELECT {list} FROM {new} WHERE NOT unsure", list, new);
        let again = sql!("SELECT {list} FROM {rows}", list, rows = subquery(&over(tally, &rows), sql!("recomputed")));
        new = engine.query(format!("new_{id}"), &union([sure, again]))?;
    }
    let (change, shown) = (engine.write(id, Some(&old), &new)?, &engine.program.plan[id].columns);
    // Where only its keys are read, a group that merely grows or shrinks is no change.
    match change.filter(|rows| rows.count > 0) {
        Some(rows) if tally.measures.is_empty() && !shown.contains(&tally.count) => {
            engine.runtime.net(format!("keys_of_{rows}"), shown, &rows).map(Some)
        }
        other => Ok(other),
    }
}

/// The stored rows with the partial totals merged in, and whether each one's key needs its input read.
fn merged(plan: &Plan, tally: &Tally, columns: &[Col], old: &Rows, partial: &Rows) -> Sql {
    let count = sql!("sum({count} * w)", count = tally.count);
    let mut list: Vec<Sql> = tally.grouping().iter().map(|column| sql!("{column}", column)).collect();
    list.push(sql!("CAST({count} AS bigint) AS {column}", count, column = tally.count));
    let mut doubts = Vec::new();
    for measure in &tally.measures {
        let column = measure.column;
        let call = if let Merge::Extreme { call, .. } = &measure.merge { call.clone() } else { sql!("sum($1)") };
        let call = call.fill(|_| sql!("{column}", column));
        let (kept, gone) = (sql!("{call} FILTER (WHERE w > 0)", call), sql!("{call} FILTER (WHERE w < 0)", call));
        let value = match &measure.merge {
            Merge::Add => plan.type_of(column).cast(&sql!("coalesce({kept}, '0') - coalesce({gone}, '0')", kept, gone)),
            Merge::Extreme { beats, .. } => {
                let survives = sql!("({kept} {beats} {gone})", kept, beats, gone);
                doubts.push(sql!("({gone} IS DISTINCT FROM NULL AND {survives} IS NOT TRUE)", gone, survives));
                kept
            }
        };
        list.push(sql!("{value} AS {column}", value, column));
    }
    if !doubts.is_empty() {
        // A key's variants are recomputed together. Sorting by its hash works for every type.
        let doubt = Sql::join(doubts, " OR ");
        let key = key_hash(tally.keys.iter().map(|key| sql!("{key}", key)));
        let unsure = if tally.variants.is_empty() {
            doubt
        } else {
            sql!("bool_or({doubt}) OVER (PARTITION BY {key})", doubt, key)
        };
        list.push(sql!("{unsure} AS unsure", unsure));
    }
    let both = union([
        sql!("SELECT {list} FROM {old}", list = weighted(columns, sql!("1 AS w")), old),
        sql!("SELECT {list} FROM {partial}", list = weighted(columns, sql!("w")), partial),
    ]);
    sql!(
        "SELECT {list}\nFROM {both}\nGROUP BY {groups}\nHAVING CASE WHEN {count} < 0 THEN freshet.missing_row() ELSE {count} > 0 END",
        list = Sql::join(list, ",\n"),
        both = subquery(&both, sql!("parts")),
        groups = grouping(&tally.grouping()),
        count
    )
}
