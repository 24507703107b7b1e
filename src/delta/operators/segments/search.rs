//! Searches a window's state table in the order of its sort keys.
//!
//! No single condition that an index serves gives the rows after a point. So the rows after `(day, id) = (5, 70)` are
//! found in branches, nearest first: `day = 5 AND id > 70`, `day = 5 AND id IS NULL`, `day > 5`, and `day IS NULL`.

use crate::delta::clauses::{both_equal, both_null, subquery, union_all};
use crate::delta::context::RuleContext;
use crate::delta::keyed::{self, KeyRows};
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::physical::OrderedWindow;
use crate::plan::{NodeId, Plan, Side, SortKey};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// Past this many combinations of NULLs in the wanted points, a search allows for all.
const MOST_PATTERNS: usize = 64;

/// For each sort key, whether a point has NULL there.
type Pattern = Vec<bool>;

/// A query for the points of the next stored rows, on each side that a wanted point asks for by `wants_before` and
/// `wants_after`. `step` says how many rows. Rows that tie with the last of them are not read.
pub fn points_beside(
    context: &mut RuleContext,
    ordered: &OrderedWindow,
    wanted: &Rows,
    step: impl Fn(Side) -> i64,
) -> Result<Sql> {
    let plan = context.plan;
    let patterns = patterns(context, ordered, wanted)?;
    keyed::for_each_key(context, &ordered.search, wanted, |rows| {
        union_all(Side::BOTH.map(|side| points_on_side(plan, ordered, rows, &patterns, side, step(side))))
    })
}

fn points_on_side(
    plan: &Plan,
    ordered: &OrderedWindow,
    rows: &KeyRows,
    patterns: &BTreeSet<Pattern>,
    side: Side,
    step: i64,
) -> Sql {
    let outwards: Vec<SortKey> = match side {
        Side::Before => ordered.keys.iter().map(SortKey::reversed).collect(),
        Side::After => ordered.keys.clone(),
    };
    let keys = Sql::list(outwards.iter().map(|key| key.column));
    let mut branches = Vec::new();
    for test in tests_for_later_rows(plan, ordered, &outwards, patterns) {
        branches.push(sql!(
            "(SELECT {keys} FROM {from}\nWHERE {same_key} AND {test}\nORDER BY {order} LIMIT {step})",
            keys = Sql::list(outwards.iter().map(|key| sql!("input.{column}", column = key.column))),
            from = rows.from,
            same_key = rows.same_key,
            test,
            order = rows.order_by(&outwards),
            step
        ));
    }

    // A search that ends early has reached the end of the partition, so its last point knows that side too.
    let knows_further = sql!(
        "count(*) OVER (ORDER BY {order}) < {step}",
        order = Sql::list(outwards.iter().map(SortKey::to_sql)),
        step
    );
    let (is_wanted, knows_before, knows_after) = match side {
        Side::Before => (sql!("wanted.wants_before"), knows_further, sql!("true")),
        Side::After => (sql!("wanted.wants_after"), sql!("true"), knows_further),
    };
    // PostgreSQL runs the branches in their order, and starts none after the limit has been reached.
    let nearest = sql!(
        "SELECT * FROM {branches}\nWHERE {is_wanted} LIMIT {step}",
        branches = subquery(&union_all(branches).or(no_rows(&outwards)), sql!("branches")),
        is_wanted,
        step
    );
    let partition = ordered.search.equal.iter().map(|column| sql!("wanted.{column}", column));
    sql!(
        "SELECT {point}, {knows_before} AS knows_before, {knows_after} AS knows_after FROM {nearest}",
        point = Sql::list(partition.chain([keys])),
        knows_before,
        knows_after,
        nearest = subquery(&nearest, sql!("nearest"))
    )
}

/// Nothing comes after a point that has NULL in every key, where NULLs sort last.
fn no_rows(keys: &[SortKey]) -> Sql {
    sql!("SELECT {keys} WHERE false", keys = Sql::list(keys.iter().map(|key| sql!("wanted.{key}", key = key.column))))
}

/// Conditions that together give the rows after the wanted point, in this order of keys. The nearest rows come first.
fn tests_for_later_rows(
    plan: &Plan,
    ordered: &OrderedWindow,
    keys: &[SortKey],
    patterns: &BTreeSet<Pattern>,
) -> Vec<Sql> {
    let mut tests = Vec::new();
    for (level, key) in keys.iter().enumerate().rev() {
        let beginnings: BTreeSet<&[bool]> = patterns.iter().map(|pattern| &pattern[..=level]).collect();
        let may_be_null = !plan.is_never_null(ordered.window.input, key.column);
        for is_null in beginnings {
            for later in tests_for_later_values(key, is_null[level], may_be_null) {
                let mut conditions = same_values(plan, &keys[..level], is_null);
                conditions.push(later);
                tests.push(Sql::all(conditions));
            }
        }
    }
    tests
}

fn tests_for_later_values(key: &SortKey, is_wanted_null: bool, may_be_null: bool) -> Vec<Sql> {
    let column = key.column;
    let only_null_in = |null: Sql, other: Sql| {
        sql!(
            "{null}.{column} IS NOT DISTINCT FROM NULL AND {other}.{column} IS DISTINCT FROM NULL",
            null,
            other,
            column
        )
    };
    let later_values = sql!("wanted.{column} {operator} input.{column}", column, operator = key.operator);
    match (is_wanted_null, key.nulls_first) {
        (false, false) if may_be_null => vec![later_values, only_null_in(sql!("input"), sql!("wanted"))],
        (false, _) => vec![later_values],
        (true, true) => vec![only_null_in(sql!("wanted"), sql!("input"))],
        (true, false) => Vec::new(),
    }
}

/// A query for the stored rows of the points, each with what is known of its point. The column `place` has the row's
/// tid, or NULL in a margin.
pub fn rows_at(context: &mut RuleContext, id: NodeId, ordered: &OrderedWindow, points: &Rows) -> Result<Sql> {
    let plan = context.plan;
    let state = context.program.state(id);
    let patterns = patterns(context, ordered, points)?;
    let select = sql!(
        "SELECT {list}, wanted.segment, wanted.in_margin_before, wanted.in_margin_after,\n\
         wanted.change_number IS NOT NULL AS is_changed,\n\
         CASE WHEN NOT (wanted.in_margin_before OR wanted.in_margin_after) THEN input.ctid END AS place\nFROM {state}",
        list = Sql::list(state.columns.iter().map(|column| sql!("input.{column}", column))),
        state = state.relation(sql!("input"))
    );
    keyed::for_each_key(context, &ordered.search, points, |rows| {
        let mut branches = Vec::new();
        for is_null in &patterns {
            let same_point = Sql::all(same_values(plan, &ordered.keys, is_null));
            // `OFFSET 0` keeps this a search for each point. As a join it might read the whole table.
            branches.push(sql!(
                "({select}\nWHERE {same_key} AND {same_point} OFFSET 0)",
                select,
                same_key = rows.same_key,
                same_point
            ));
        }
        union_all(branches)
    })
}

fn same_values(plan: &Plan, keys: &[SortKey], is_null: &[bool]) -> Vec<Sql> {
    let mut tests = Vec::new();
    for (key, &is_null) in keys.iter().zip(is_null) {
        tests.push(if is_null { both_null(key.column) } else { both_equal(plan, key.column) });
    }
    tests
}

/// The combinations of NULLs that the points have in their sort keys.
fn patterns(context: &mut RuleContext, ordered: &OrderedWindow, points: &Rows) -> Result<BTreeSet<Pattern>> {
    let skipped = ordered.search.equal.len();
    let width = ordered.keys.len();
    if let Some(found) = context.runtime.null_patterns(points, skipped + width, MOST_PATTERNS)? {
        return Ok(found.iter().map(|pattern| pattern[skipped..].to_vec()).collect());
    }
    let pattern_of = |bits: usize| (0..width).map(|key| (bits >> key) & 1 == 1).collect();
    Ok((0..1 << width).map(pattern_of).collect())
}
