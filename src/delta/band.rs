//! Finds the rows that changed bounds have moved past.
//!
//! Each changed row of one side of a join covers a range of a column of the other side. Where a deleted and an inserted
//! row differ only in their bounds, the common part of their ranges cancels. So the ends of all the ranges are sorted,
//! and the weights are added up along them. Only the stretches whose sum is not zero are read.
//!
//! Take `price > average`, where the average goes from 40 to 42. The old row gives −1 from just after 40 on, and the
//! new row +1 from just after 42 on. The sum is −1 for the prices over 40 and up to 42, and zero for all others.

use super::clauses::{as_input, columns_and, subquery, union_all, weighted};
use super::context::RuleContext;
use super::runtime::Rows;
use crate::error::Result;
use crate::physical::{Band, Bound};
use crate::plan::{Col, Expr, NodeId};
use crate::sql::{Sql, sql};

/// The pairs of the `searched` rows with the change that do not cancel, as weighted rows with the columns of `id`.
pub fn net_pairs(context: &mut RuleContext, id: NodeId, band: &Band, change: &Sql, searched: &Sql) -> Result<Rows> {
    let stretches = net_stretches(band, change);
    let stretches = context.query(format!("stretches_{id}_{}", band.value), &stretches)?;
    let list = weighted(&context.plan[id].columns, sql!("CASE WHEN depth > 0 THEN 1 ELSE -1 END AS w"));
    let pairs = rows_within(context, band, &stretches, &band.other_conditions, searched)?;
    let copies = sql!("SELECT {list} FROM {pairs}\nCROSS JOIN generate_series(1, abs(depth))", list, pairs);
    context.query(format!("pairs_{id}_{}", band.value), &copies)
}

/// A query for the `searched` rows that gain or lose a match by the change, and maybe others. No row is repeated.
pub fn passed_rows(context: &mut RuleContext, id: NodeId, band: &Band, change: &Sql, searched: &Sql) -> Result<Sql> {
    let mut keys: Vec<Col> = band.keys.iter().map(|(_, key)| *key).collect();
    keys.sort();
    keys.dedup();
    let net = context.query(format!("stretches_{id}"), &net_stretches(band, change))?;
    // The stretches of rows that differ in other columns may overlap, so they are added up once more.
    let end = |list: Sql| sql!("SELECT {list} FROM {net}", list = columns_and(&keys, [list]), net);
    let mut ends = vec![end(sql!("start, is_after, 1 AS w"))];
    ends.push(sql!("{end} WHERE stop IS DISTINCT FROM NULL", end = end(sql!("stop, stops_after, -1"))));
    let covered = stretches(&keys, Sql::list(&keys), &union_all(ends));
    let covered = context.query(format!("covered_{id}"), &covered)?;

    let plan = context.plan;
    let same_keys: Vec<Expr> = band.keys.iter().map(|&(own, key)| Expr::equal(own, key, plan.type_of(key))).collect();
    let pairs = rows_within(context, band, &covered, &same_keys, searched)?;
    Ok(sql!("SELECT found.* FROM {pairs}", pairs))
}

/// A query for the stretches of the change, with its other columns.
fn net_stretches(band: &Band, change: &Sql) -> Sql {
    // An end lies just before its value or just after it. A missing lower end is NULL, and sorts first.
    let lower_end = |bound: &Bound| (bound.column.to_sql(), Expr::boolean(bound.is_strict));
    let upper_end = |bound: &Bound| (bound.column.to_sql(), Expr::boolean(!bound.is_strict));
    let lower = band.lower.as_ref().map(lower_end);
    let upper = band.upper.as_ref().map(upper_end);
    let mut covers_anything: Vec<Sql> =
        lower.iter().chain(&upper).map(|(value, _)| sql!("{value} IS DISTINCT FROM NULL", value)).collect();
    if let (Some((start, starts_after)), Some((stop, stops_after))) = (&lower, &upper) {
        covers_anything.push(sql!(
            "({start}, {starts_after}) < ({stop}, {stops_after})",
            start,
            starts_after,
            stop,
            stops_after
        ));
    }
    let end = |(value, is_after): (Sql, Expr), weight: Sql| {
        let own = sql!("{value} AS start, {is_after} AS is_after, {weight} AS w", value, is_after, weight);
        let list = columns_and(&band.other_columns, [own]);
        sql!(
            "SELECT {list} FROM {change} WHERE {test}",
            list,
            change = as_input(change),
            test = Sql::all(&covers_anything)
        )
    };
    let mut ends = vec![end(lower.unwrap_or((sql!("NULL"), Expr::boolean(false))), sql!("w"))];
    ends.extend(upper.map(|upper| end(upper, sql!("-w"))));
    stretches(&band.other_columns, Expr::image(&band.other_columns).to_sql(), &union_all(ends))
}

/// A query for the stretches between weighted `ends`, in which the sum of the weights is not zero. That sum is `depth`.
/// A NULL in `start` or `stop` means that the stretch is endless there.
fn stretches(columns: &[Col], partition: Sql, ends: &Sql) -> Sql {
    let summed = sql!(
        "SELECT *, lead(start) OVER along AS stop, lead(is_after) OVER along AS stops_after, sum(w) OVER along AS depth
         FROM {ends}
         WINDOW along AS (PARTITION BY {partition} ORDER BY start NULLS FIRST, is_after ROWS UNBOUNDED PRECEDING)",
        ends = subquery(ends, sql!("ends")),
        partition = partition.or(sql!("(true)::boolean"))
    );
    sql!(
        "SELECT start, stop, {list} FROM {summed}
         WHERE depth <> 0 AND (start IS DISTINCT FROM stop OR is_after IS DISTINCT FROM stops_after)",
        list = columns_and(columns, [sql!("is_after, stops_after, depth")]),
        summed = subquery(&summed, sql!("summed"))
    )
}

/// The items of `FROM` that pair each stretch with the rows in it, which are called `found`.
fn rows_within(context: &mut RuleContext, band: &Band, stretches: &Rows, on: &[Expr], searched: &Sql) -> Result<Sql> {
    let value = band.value;
    let from_start = sql!("{value} >= start AND ({value} > start OR NOT is_after)", value);
    let up_to_stop = sql!("{value} <= stop AND ({value} < stop OR stops_after)", value);
    let mut patterns = context.runtime.null_patterns(stretches, 2, 4)?.unwrap_or_default();
    if patterns.is_empty() {
        patterns.push(vec![false, false]);
    }
    // An index serves a bound only if the bound is always there, so each pattern of endless stretches has a branch.
    let mut branches = Vec::new();
    for is_endless in patterns {
        branches.push(sql!(
            "(SELECT * FROM {searched}\nWHERE {on} AND {start} AND {stop} OFFSET 0)",
            searched = subquery(searched, sql!("a")),
            on = Sql::all(on),
            start = if is_endless[0] { sql!("start IS NOT DISTINCT FROM NULL") } else { from_start.clone() },
            stop = if is_endless[1] { sql!("stop IS NOT DISTINCT FROM NULL") } else { up_to_stop.clone() }
        ));
    }
    Ok(sql!(
        "{stretches}\nCROSS JOIN LATERAL {found}",
        stretches,
        found = subquery(&union_all(branches), sql!("found"))
    ))
}
