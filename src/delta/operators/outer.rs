//! Left, semi, anti and mark joins. With f(a, B) what the join gives for one left row, and A₀ = A − ΔA:
//!
//! ```text
//! Δf(A, B) = f(ΔA, B)  +  Σ over A₀ ⋉ ΔB of  f(a, B) − f(a, B − ΔB)
//! ```
//!
//! For a left join that difference is the pairs a ⋈ ΔB. For all four it is also the rows that come and go
//! when `a` gains its first match or loses its last: with n its matches in B and d the sum of their
//! weights in ΔB, when one of n and n − d is zero.

use super::join::joined;
use super::large_join::Probe;
use super::linear::{union, weighted};
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::plan::{Col, Join, JoinKind, NodeId, Plan};
use crate::sql::{Sql, sql};

pub fn delta(engine: &mut Engine, id: NodeId, join: &Join) -> Result<Option<Sql>> {
    let (program, plan) = (engine.program, &engine.program.plan);
    let right = engine.settled(join.right)?;
    let left = if right.is_some() || matches!(join.kind, JoinKind::Mark(_)) {
        engine.settled(join.left)?
    } else {
        engine.delta(join.left)
    };
    let list = |weight: Sql, matched: bool| outputs(plan, id, join, weight, matched);
    let mut terms = Vec::new();
    if let Some(left) = &left {
        let term = |kind, matched| joined(list(sql!("w"), matched), left, &program.current(join.right), kind, &join.on);
        match join.kind {
            JoinKind::Mark(_) => terms.extend([term(JoinKind::Semi, true), term(JoinKind::Anti, false)]),
            kind => terms.push(term(kind, true)),
        }
    }
    if let Some(right) = &right
        && let Some(touched) = touched(engine, id, join, left.as_ref(), right)?
    {
        let rows = sql!("TABLE {touched}", touched);
        if join.kind == JoinKind::Left {
            terms.push(joined(list(sql!("a.w * b.w AS w"), true), &rows, right, JoinKind::Inner, &join.on));
        }
        if let Some(flipped) = flipped(engine, id, join, &rows, right)? {
            let term = |weight, matched| sql!("SELECT {list} FROM {flipped}", list = list(weight, matched), flipped);
            terms.extend(matches!(join.kind, JoinKind::Semi | JoinKind::Mark(_)).then(|| term(sql!("w"), true)));
            terms.extend((join.kind != JoinKind::Semi).then(|| term(sql!("-w AS w"), false)));
        }
    }
    Ok((!terms.is_empty()).then(|| union(terms)))
}

/// The select list for left rows that have a match, or that have none.
fn outputs(plan: &Plan, id: NodeId, join: &Join, weight: Sql, matched: bool) -> Sql {
    let output = |&column: &Col| match join.kind {
        JoinKind::Mark(mark) if mark == column => {
            sql!("{value} AS {mark}", value = if matched { sql!("true") } else { sql!("false") }, mark)
        }
        JoinKind::Left if !matched && plan[join.right].columns.contains(&column) => {
            sql!("{null} AS {column}", null = plan.type_of(column).null(), column)
        }
        _ => sql!("{column}", column),
    };
    Sql::list(plan[id].columns.iter().map(output).chain([weight]))
}

/// The old left rows that may match a changed right row, numbered.
fn touched(engine: &mut Engine, id: NodeId, join: &Join, left: Option<&Sql>, right: &Sql) -> Result<Option<Rows>> {
    let plan = &engine.program.plan;
    // The planner starts a semi join from its right side only if all its conditions are equalities.
    let on = Some(plan.equalities(join)).filter(|equalities| !equalities.is_empty()).unwrap_or_else(|| join.on.clone());
    let current = engine
        .opposite(join.left, &Probe { rows: right, columns: &plan[join.right].columns, on: plan.equalities(join) })?;
    let part =
        |rows: &Sql, weight| joined(weighted(&plan[join.left].columns, weight), rows, right, JoinKind::Semi, &on);
    let parts = [part(&current, sql!("1 AS w"))].into_iter().chain(left.map(|left| part(left, sql!("-w AS w"))));
    let query = sql!("SELECT *, row_number() OVER () AS id FROM {rows}", rows = subquery(&union(parts), sql!("old")));
    Ok(engine.query(format!("touched_{id}"), &query)?.unless_empty())
}

/// The touched rows that gained their first match, and with their weights negated, those that lost their last.
fn flipped(engine: &mut Engine, id: NodeId, join: &Join, touched: &Sql, right: &Sql) -> Result<Option<Rows>> {
    let program = engine.program;
    let per_row = |total: Sql, left: &Sql, right: &Sql| {
        sql!("{pairs}\nGROUP BY id", pairs = joined(sql!("id, {total}", total), left, right, JoinKind::Inner, &join.on))
    };
    let changes = sql!("{sums} HAVING sum(b.w) <> 0", sums = per_row(sql!("sum(b.w) AS d"), touched, right));
    let query = sql!(
        "SELECT * FROM {touched} JOIN {changes} USING (id)",
        touched = subquery(touched, sql!("touched")),
        changes = subquery(&changes, sql!("changes"))
    );
    let Some(shifted) = engine.query(format!("shifted_{id}"), &query)?.unless_empty() else { return Ok(None) };
    let current = program.current(join.right);
    let counts = if program.plan.is_searchable(join) {
        // One match more than the change brought settles it, however many there are.
        let matches = sql!(
            "SELECT FROM {right} WHERE {on}\nLIMIT greatest(d, 0) + 1",
            right = subquery(&current, sql!("b")),
            on = Sql::all(&join.on)
        );
        sql!(
            "CROSS JOIN LATERAL (SELECT count(*) AS n FROM {matches}) AS counts",
            matches = subquery(&matches, sql!("matches"))
        )
    } else {
        let counts = per_row(sql!("count(*) AS n"), &sql!("TABLE {shifted}", shifted), &current);
        sql!("LEFT JOIN {counts} USING (id)", counts = subquery(&counts, sql!("counts")))
    };
    let list = weighted(&program.plan[join.left].columns, sql!("CASE WHEN d > 0 THEN w ELSE -w END AS w"));
    let query =
        sql!("SELECT {list} FROM {shifted}\n{counts}\nWHERE coalesce(n, 0) = greatest(d, 0)", list, shifted, counts);
    Ok(engine.query(format!("flipped_{id}"), &query)?.unless_empty())
}
