//! Window functions. With S the stored rows of the partitions in ΔA, which hold their input columns too:
//!
//! ```text
//! Δω(A) = ω(S + ΔA) − S
//! ```
//!
//! So a refresh never reads the input.

use super::linear::{union, weighted};
use super::neighbours;
use crate::delta::current::subquery;
use crate::delta::engine::Engine;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{Expr, NodeId, Plan, SortKey, Window};
use crate::sql::{Sql, sql};

pub fn over(plan: &Plan, window: &Window, from: &Sql) -> Sql {
    let inputs = &plan[window.input].columns;
    // Neighbours are recomputed apart from the rest of their partition, so ties must always break the same way.
    let (from, clauses) = match plan.neighbours(window) {
        Some(_) => {
            let ties = window.ties.iter().map(SortKey::to_sql).chain([Expr::image(inputs).to_sql()]);
            (from.clone(), window.over.to_sql(Some(Sql::list(ties))))
        }
        None => (presorted(window, from), sql!("{over}{frame}", over = window.over.to_sql(None), frame = window.frame)),
    };
    let calls =
        window.calls.iter().map(|it| sql!("{call} OVER ordered AS {column}", call = it.call, column = it.column));
    let list = Sql::list(inputs.iter().map(|column| sql!("{column}", column)).chain(calls));
    sql!("SELECT {list} FROM {from}\nWINDOW ordered AS ({clauses})", list, from, clauses)
}

/// More keys in the window itself would change which rows are peers. So the rows come sorted, and PostgreSQL then
/// does not sort them again.
fn presorted(window: &Window, from: &Sql) -> Sql {
    if window.ties.is_empty() {
        return from.clone();
    }
    let mut keys = Vec::new();
    for &column in &window.over.partition {
        // PostgreSQL sorts a partition's column in the direction that `ORDER BY` has for it.
        let ordered = window.over.order.iter().find(|key| key.column == column);
        keys.push(ordered.cloned().unwrap_or(SortKey::ascending(column)));
    }
    let keys = Sql::list(keys.iter().chain(&window.over.order).chain(&window.ties).map(SortKey::to_sql));
    // `OFFSET 0` keeps the planner from dropping a key that a filter makes constant, and then sorting again for it.
    let unsorted = subquery(&sql!("SELECT * FROM {from} OFFSET 0", from), sql!("unsorted"));
    subquery(&sql!("SELECT * FROM {unsorted}\nORDER BY {keys}", unsorted, keys), sql!("sorted"))
}

pub fn refresh(engine: &mut Engine, id: NodeId, window: &Window) -> Result<Option<Rows>> {
    let plan = &engine.program.plan;
    let Some(change) = engine.settled(window.input)? else { return Ok(None) };
    if let Some(reach) = plan.neighbours(window) {
        return neighbours::refresh(engine, id, window, reach, &change);
    }
    let Some(keys) = engine.distinct_keys(format!("keys_{id}"), &window.over.partition, &change)? else {
        return Ok(None);
    };
    let old = engine.fetch(id, &keys)?;
    let new = after(engine, id, window, &old, &change)?;
    let new = engine.query(format!("new_{id}"), &new)?;
    engine.write(id, Edit::Replace { old: &old, new: &new })
}

/// A query for the window over some stored rows with the change applied.
pub fn after(engine: &mut Engine, id: NodeId, window: &Window, old: &Rows, change: &Sql) -> Result<Sql> {
    let plan = &engine.program.plan;
    let inputs = &plan[window.input].columns;
    let both = union([sql!("SELECT {list} FROM {old}", list = weighted(inputs, sql!("1 AS w")), old), change.clone()]);
    let rows = engine.net(format!("rows_{id}"), inputs, &both)?;
    let present = sql!("SELECT * FROM {rows} WHERE CASE WHEN w < 0 THEN freshet.missing_row() ELSE true END", rows);
    Ok(over(plan, window, &subquery(&present, sql!("input"))))
}
