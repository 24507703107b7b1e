//! Running counts, sums and extremes. With S the stored rows of the keys in ΔA:
//!
//! ```text
//! count, sum:  new = S + γ(inserted) − γ(deleted)
//! min, max:    new = the better of S and γ(inserted), if that beats γ(deleted)
//! ```
//!
//! The input is read only for a key whose extreme may have left, or from whose sum a NaN or an infinity has.

use super::linear::union;
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::keyed::grouping;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{Accumulate, Accumulator, Merge, NodeId, Plan};
use crate::sql::{Sql, sql};

pub fn over(plan: &Plan, tally: &Accumulate, from: &Sql) -> Sql {
    let total = |it: &Accumulator| {
        sql!("{value} AS {column}", value = plan.type_of(it.column).cast(&it.call.to_sql()), column = it.column)
    };
    let count = sql!("count(*) AS {count}", count = tally.count);
    per_group(tally, from, [count].into_iter().chain(tally.accumulators.iter().map(total)))
}

fn per_group(tally: &Accumulate, from: &Sql, values: impl Iterator<Item = Sql>) -> Sql {
    let groups = tally.grouping();
    let list = Sql::list(groups.iter().map(|column| sql!("{column}", column)).chain(values));
    sql!("SELECT {list} FROM {from}\nGROUP BY {groups} HAVING count(*) > 0", list, from, groups = grouping(&groups))
}

pub fn refresh(engine: &mut Engine, id: NodeId, tally: &Accumulate) -> Result<Option<Rows>> {
    let Some(change) = engine.delta(tally.input) else { return Ok(None) };
    let (plan, store) = (&engine.program.plan, &engine.program.stores[&id]);
    let partial = engine.query(format!("partial_{id}"), &partial(tally, &change))?;
    let Some(partial) = partial.unless_empty() else { return Ok(None) };
    let old = engine.runtime.complete(format!("old_{id}"), store, &partial)?;
    let mut new = engine.query(format!("merged_{id}"), &merged(plan, tally, &old))?;
    let (groups, doubted) = (tally.grouping(), sql!("SELECT * FROM {new} WHERE unsure", new));
    if tally.accumulators.iter().any(|measure| measure.merge != Merge::Add { finite: None })
        && let Some(unsure) = engine.distinct_keys(format!("unsure_{id}"), &groups, &doubted)?
    {
        let rows = subquery(&engine.rows_with_keys(tally.input, &groups, &unsure)?, sql!("input"));
        let (list, again) = (Sql::list(&store.columns), subquery(&over(plan, tally, &rows), sql!("recomputed")));
        let sure = sql!("SELECT {list} FROM {new} WHERE NOT unsure", list, new);
        new = engine.query(format!("new_{id}"), &union([sure, sql!("SELECT {list} FROM {again}", list, again)]))?;
    }
    let (change, shown) = (engine.write(id, Edit::Replace { old: &old, new: &new })?, &plan[id].columns);
    // Where only its keys are read, a group that merely grows or shrinks is no change.
    match change.filter(|rows| rows.count > 0) {
        Some(rows) if tally.accumulators.is_empty() && !shown.contains(&tally.count) => {
            engine.runtime.consolidate(format!("keys_of_{rows}"), shown, &rows).map(Some)
        }
        other => Ok(other),
    }
}

/// For each changed group, by how many rows it grew, and each measure of the rows that came and of those that went.
fn partial(tally: &Accumulate, change: &Sql) -> Sql {
    let both_ways = tally.accumulators.iter().map(|Accumulator { call, column, .. }| {
        sql!("{call} FILTER (WHERE w > 0) AS {column}_came, {call} FILTER (WHERE w < 0) AS {column}_went", call, column)
    });
    per_group(tally, &subquery(change, sql!("input")), [sql!("sum(w) AS growth")].into_iter().chain(both_ways))
}

/// The groups that still have rows, and whether each needs its input read.
fn merged(plan: &Plan, tally: &Accumulate, old: &Rows) -> Sql {
    let count = sql!("coalesce({count}, 0) + growth", count = tally.count);
    let mut list: Vec<Sql> = tally.grouping().iter().map(|column| sql!("{column}", column)).collect();
    list.push(sql!("{count} AS {column}", count, column = tally.count));
    let mut doubts = Vec::new();
    for Accumulator { column, merge, .. } in &tally.accumulators {
        let (came, went) = (sql!("{column}_came", column), sql!("{column}_went", column));
        let sum = sql!("coalesce({column}, '0') + coalesce({came}, '0') - coalesce({went}, '0')", column, came, went);
        let value = match merge {
            Merge::Add { finite: None } => sum,
            Merge::Add { finite: Some(test) } => {
                let doubt = sql!("({went} IS NOT NULL AND NOT {finite})", went, finite = test.fill(|_| went.clone()));
                doubts.push(doubt.clone());
                sql!("CASE WHEN NOT {doubt} THEN {sum} END", doubt, sum)
            }
            Merge::Extreme { beats } => {
                let is_better =
                    sql!("{column} IS NOT DISTINCT FROM NULL OR {came} {beats} {column}", column, came, beats);
                let best = sql!("CASE WHEN {is_better} THEN {came} ELSE {column} END", is_better, came, column);
                doubts.push(sql!(
                    "({went} IS DISTINCT FROM NULL AND ({best} {beats} {went}) IS NOT TRUE)",
                    went,
                    best,
                    beats
                ));
                best
            }
        };
        list.push(sql!("{value} AS {column}", value = plan.type_of(*column).cast(&value), column));
    }
    list.extend((!doubts.is_empty()).then(|| sql!("{doubts} AS unsure", doubts = Sql::join(doubts, " OR "))));
    sql!(
        "SELECT {list}\nFROM {old}\nWHERE CASE WHEN {count} < 0 THEN freshet.missing_row() ELSE {count} > 0 END",
        list = Sql::join(list, ",\n"),
        old,
        count
    )
}
