//! Running counts, sums and extremes. With S the stored rows of the keys in ΔA:
//!
//! ```text
//! count, sum:  new = S + γ(inserted) − γ(deleted)
//! min, max:    new = the better of S and γ(inserted), if that beats γ(deleted)
//! ```
//!
//! The input is searched only for a key whose extreme may have left. It is read only for a key from whose sum a NaN or
//! an infinity has left.
//!
//! Take a group with a sum of 30 and a maximum of 20, into which a 5 comes. If a 10 goes, the sum becomes 25, and the
//! maximum stays, because 20 beats 10. If a 20 goes, the next maximum is looked up.

use super::extremes;
use crate::delta::clauses::{as_input, subquery, union_all};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::{Edit, Rows};
use crate::delta::{keyed, plain};
use crate::error::Result;
use crate::physical::{KeyedInput, NextExtremes};
use crate::plan::{Accumulate, Accumulator, Col, Merge, NodeId, Plan};
use crate::sql::{Sql, sql};

pub fn refresh(
    context: &mut RuleContext,
    id: NodeId,
    accumulate: &Accumulate,
    input: &KeyedInput,
    extremes: &NextExtremes,
) -> Result<NodeChange> {
    let Some(change) = context.change(input.node) else { return Ok(NodeChange::None) };
    let partial = context.query(format!("partial_{id}"), &partial_values(accumulate, &change))?;
    if context.is_deferred(input.node) {
        context.runtime.note_grouped(input.node, &partial, "changes")?;
    }
    if partial.count == 0 {
        return Ok(NodeChange::None);
    }
    let old = context.runtime.complete(format!("old_{id}"), context.program.state(id), &partial)?;
    let mut new = context.query(format!("merged_{id}"), &merged_groups(context.plan, accumulate, &old))?;
    if accumulate.accumulators.iter().any(|accumulator| merged_value(accumulator).unsure_if.is_some()) {
        new = settle_unsure_groups(context, id, accumulate, input, extremes, new)?;
    }
    context.write(id, Edit::Replace { old: &old, new: &new })
}

/// The change as a reader of only the keys sees it. The old and the new row of a group that stays then cancel.
pub fn keys_that_came_or_went(context: &mut RuleContext, id: NodeId, change: NodeChange) -> Result<NodeChange> {
    let NodeChange::Rows(rows) = change else { return Ok(change) };
    let keys = context.runtime.consolidate(format!("keys_of_{rows}"), &context.plan[id].columns, &rows)?;
    Ok(keys.into())
}

/// A query for each changed group: how many rows came or went, by how many it grew, and for a running value `c7`, that
/// value over the rows that came as `c7_came`, and over the rows that went as `c7_went`.
fn partial_values(accumulate: &Accumulate, change: &Sql) -> Sql {
    let mut values = vec![sql!("count(*) AS changes, sum(w) AS growth")];
    for Accumulator { call, column, .. } in &accumulate.accumulators {
        values.push(sql!("{call} FILTER (WHERE w > 0) AS {column}_came", call, column));
        values.push(sql!("{call} FILTER (WHERE w < 0) AS {column}_went", call, column));
    }
    plain::per_group(&accumulate.grouping(), values, &as_input(change))
}

/// A query for the changed groups that still have rows. `old` has their partial values beside their stored ones.
/// The column `c7_left` says whether the value `c7` may be wrong, and `unsure` whether any value may be.
fn merged_groups(plan: &Plan, accumulate: &Accumulate, old: &Rows) -> Sql {
    let count = sql!("coalesce({count}, 0) + growth", count = accumulate.count);
    let mut list: Vec<Sql> = accumulate.grouping().iter().map(|column| column.to_sql()).collect();
    list.push(sql!("{count} AS {column}", count, column = accumulate.count));
    let mut doubts = Vec::new();
    let mut flags = Vec::new();
    for accumulator in &accumulate.accumulators {
        let MergedValue { value, unsure_if } = merged_value(accumulator);
        let value = plan.type_of(accumulator.column).cast(&value);
        list.push(sql!("{value} AS {column}", value, column = accumulator.column));
        if let Some(unsure_if) = unsure_if {
            flags.push(sql!("{unsure_if} AS {column}_left", unsure_if, column = accumulator.column));
            doubts.push(unsure_if);
        }
    }
    if !doubts.is_empty() {
        list.extend(flags);
        list.push(sql!("{doubts} AS unsure", doubts = Sql::join(doubts, " OR ")));
    }
    // A group that loses more rows than it has shows that the state is wrong, and raises an error.
    let has_rows = sql!("CASE WHEN {count} < 0 THEN freshet.missing_row() ELSE {count} > 0 END", count);
    sql!("SELECT {list}\nFROM {old}\nWHERE {has_rows}", list = Sql::join(list, ",\n"), old, has_rows)
}

/// A running value after the change.
struct MergedValue {
    value: Sql,
    /// The condition under which `value` may be wrong.
    unsure_if: Option<Sql>,
}

fn merged_value(accumulator: &Accumulator) -> MergedValue {
    let stored = accumulator.column;
    let came = sql!("{stored}_came", stored);
    let went = sql!("{stored}_went", stored);
    match &accumulator.merge {
        Merge::Add { finite } => {
            let sum =
                sql!("coalesce({stored}, '0') + coalesce({came}, '0') - coalesce({went}, '0')", stored, came, went);
            let Some(finite) = finite else { return MergedValue { value: sum, unsure_if: None } };
            let unsure = sql!("({went} IS NOT NULL AND NOT {finite})", went, finite = finite.fill(|_| went.clone()));
            MergedValue { value: sql!("CASE WHEN NOT {unsure} THEN {sum} END", unsure, sum), unsure_if: Some(unsure) }
        }
        Merge::Totals { .. } => {
            let grown = sql!("freshet.add_totals(coalesce({stored}, ''), {came})", stored, came);
            MergedValue { value: sql!("freshet.subtract_totals({grown}, {went})", grown, went), unsure_if: None }
        }
        Merge::Extreme { beats } => {
            let is_better = sql!("{stored} IS NOT DISTINCT FROM NULL OR {came} {beats} {stored}", stored, came, beats);
            let best = sql!("CASE WHEN {is_better} THEN {came} ELSE {stored} END", is_better, came, stored);
            let unsure =
                sql!("({went} IS DISTINCT FROM NULL AND ({best} {beats} {went}) IS NOT TRUE)", went, best, beats);
            MergedValue { value: best, unsure_if: Some(unsure) }
        }
    }
}

/// The merged groups, with the right values in those that are marked `unsure`.
fn settle_unsure_groups(
    context: &mut RuleContext,
    id: NodeId,
    accumulate: &Accumulate,
    input: &KeyedInput,
    extremes: &NextExtremes,
    merged: Rows,
) -> Result<Rows> {
    let mut columns: Vec<Sql> = context.plan.available(&context.plan[id].op).into_iter().map(Col::to_sql).collect();
    let list = Sql::list(&columns);
    let searched = match extremes {
        NextExtremes::EachInOrder(searched) => &searched[..],
        NextExtremes::InWholeGroup(_) => &[],
    };
    let mut reasons_to_read = Vec::new();
    for accumulator in &accumulate.accumulators {
        let flag = sql!("{column}_left", column = accumulator.column);
        match accumulator.merge {
            Merge::Extreme { .. } if !searched.is_empty() => columns.push(flag),
            Merge::Extreme { .. } | Merge::Add { finite: Some(_) } => reasons_to_read.push(flag),
            Merge::Add { finite: None } | Merge::Totals { .. } => {}
        }
    }
    let unsure = sql!(
        "SELECT {columns}, {must_be_read} AS must_be_read FROM {merged} WHERE unsure",
        columns = Sql::list(&columns),
        must_be_read = Sql::join(reasons_to_read, " OR ").or(sql!("false")),
        merged
    );
    let Some(mut unsure) = context.query(format!("unsure_{id}"), &unsure)?.unless_empty() else { return Ok(merged) };
    columns.push(sql!("must_be_read"));
    for extreme in searched {
        unsure = extremes::look_up(context, id, extreme, &columns, unsure)?;
    }

    let mut parts = vec![
        sql!("SELECT {list} FROM {merged} WHERE NOT unsure", list, merged),
        sql!("SELECT {list} FROM {unsure} WHERE NOT must_be_read", list, unsure),
    ];
    let to_read = sql!("SELECT * FROM {unsure} WHERE must_be_read", unsure);
    if let Some(groups) = context.query(format!("to_read_{id}"), &to_read)?.unless_empty() {
        // A NaN or an infinity leaves too seldom to be worth an index.
        let all_rows = match extremes {
            NextExtremes::EachInOrder(_) => context.current(input.node),
            NextExtremes::InWholeGroup(search) => context.searched(search)?,
        };
        let rows = as_input(&keyed::join_rows(context, input, &groups, &all_rows)?);
        let recomputed = subquery(&plain::accumulate(context.plan, accumulate, &rows), sql!("recomputed"));
        parts.push(sql!("SELECT {list} FROM {recomputed}", list, recomputed));
    }
    context.query(format!("new_{id}"), &union_all(parts))
}
