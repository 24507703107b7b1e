//! `lead` and `lag` that reach r rows. With N the stored rows within 2r of a changed one:
//!
//! ```text
//! Δω(A) = ω(N + ΔA) − ω(N)
//! ```
//!
//! A row within r of a change has all that it reads in N. Any other row of N may come out wrong, but the
//! same in both terms. That holds for any larger N too.

use super::linear::{union, weighted};
use super::window;
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::keyed::same_key;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{Col, NodeId, Window};
use crate::sql::{Sql, sql};

pub fn refresh(
    engine: &mut Engine,
    id: NodeId,
    window: &Window,
    (reach, order): (i64, Col),
    change: &Sql,
) -> Result<Option<Rows>> {
    let program = engine.program;
    let (store, mut keys) = (&program.stores[&id], window.over.partition.clone());
    keys.extend((!keys.contains(&order)).then_some(order));
    let Some(changed) = engine.distinct_keys(format!("keys_{id}"), &keys, change)? else { return Ok(None) };
    let rows = sql!(
        "SELECT ctid AS place, {list} FROM {store}\nWHERE {same}",
        list = Sql::list(&store.columns),
        store = store.relation(sql!("input")),
        same = same_key(&program.plan, &window.over.partition)
    );
    let nearest = |test: Sql, direction: Sql| {
        sql!(
            "({rows} AND {test}\nORDER BY {order} {direction} FETCH FIRST {count} ROWS WITH TIES)",
            rows,
            test,
            order,
            direction,
            count = 2 * reach.max(1)
        )
    };
    let mut around = vec![
        sql!("({rows} AND input.{order} = wanted.{order})", rows, order),
        nearest(sql!("input.{order} < wanted.{order}", order), sql!("DESC")),
        nearest(sql!("input.{order} > wanted.{order}", order), sql!("ASC")),
    ];
    if program.plan.has_null_neighbours(window) {
        // NULLs sort at one end, next to whichever values are there.
        let at_end = sql!("wanted.{order} IS NULL AND input.{order} IS NOT NULL", order);
        around.push(sql!("({rows} AND input.{order} IS NULL)", rows, order));
        around.extend([nearest(at_end.clone(), sql!("DESC")), nearest(at_end, sql!("ASC"))]);
    }
    let query = sql!(
        "SELECT DISTINCT ON (place) around.* FROM {changed} AS wanted\nCROSS JOIN LATERAL {around}",
        changed,
        around = subquery(&union(around), sql!("around"))
    );
    let old = engine.query(format!("old_{id}"), &query)?;
    let term = |rows: &Sql, weight| {
        sql!("SELECT {list} FROM {rows}", list = weighted(&store.columns, weight), rows = subquery(rows, sql!("term")))
    };
    let both = union([
        term(&window::after(engine, id, window, &old, change)?, sql!("1 AS w")),
        term(&window::over(&program.plan, window, &sql!("{old}", old)), sql!("-1")),
    ]);
    let change = engine.query(format!("change_{id}"), &both)?;
    engine.write(id, Edit::Apply { change: &change, old: Some(&old) })
}
