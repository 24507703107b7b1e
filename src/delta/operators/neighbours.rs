//! `lead` and `lag` that reach r rows. With N the stored rows within 2r of a changed one:
//!
//! ```text
//! Δω(A) = ω(N + ΔA) − ω(N)
//! ```
//!
//! A row within r of a change has all that it reads in N. Any other row of N may come out wrong, but the same in both
//! terms. That holds for any larger N too.
//!
//! Take `lead(x)` over the rows 10, 20 and so on up to 90, into which 45 comes. N is 30, 40, 50 and 60. The lead of 60
//! is NULL in both terms, which is wrong but cancels. What remains is that 40 now leads to 45, and 45 to 50.

use super::window::input_after_change;
use crate::delta::clauses::{same_key, subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::runtime::{Edit, Rows};
use crate::delta::{keyed, plain};
use crate::error::Result;
use crate::physical::{Neighbours, StateTable};
use crate::plan::{NodeId, Plan, Window};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, window: &Window, neighbours: Neighbours) -> Result<NodeChange> {
    let plan = context.plan;
    let state = context.program.state(id);
    context.compute_change(window.input)?;
    let Some(change) = context.change(window.input) else { return Ok(NodeChange::None) };
    let mut keys = window.over.partition.clone();
    if !keys.contains(&neighbours.column) {
        keys.push(neighbours.column);
    }
    let Some(changed) = keyed::changed_keys(context, id, &keys, &change)? else { return Ok(NodeChange::None) };
    let old = context.query(format!("old_{id}"), &stored_rows_near(plan, state, neighbours, &changed))?;

    let term = |from: &Sql, weight: Sql| {
        let rows = subquery(&plain::window_of_neighbours(plan, window, from), sql!("term"));
        sql!("SELECT {list} FROM {rows}", list = weighted(&state.columns, weight), rows)
    };
    let after = term(&input_after_change(context, id, window, &old, &change)?, sql!("1 AS w"));
    let before = term(&sql!("{old}", old), sql!("-1"));
    let difference = context.query(format!("change_{id}"), &union_all([after, before]))?;
    context.write(id, Edit::Apply { change: &difference, old: Some(&old) })
}

/// A query for N. The column `place` has each row's tid, by which the write finds the row again.
fn stored_rows_near(plan: &Plan, state: &StateTable, neighbours: Neighbours, changed: &Rows) -> Sql {
    let Neighbours { reach, column, may_be_null } = neighbours;
    let partition = sql!(
        "SELECT ctid AS place, {list} FROM {state}\nWHERE {same}",
        list = Sql::list(&state.columns),
        state = state.relation(sql!("input")),
        same = same_key(plan, &state.key)
    );
    let all = |test: Sql| sql!("({partition} AND {test})", partition, test);
    let nearest = |test: &Sql, direction: Sql| {
        let limit = sql!("FETCH FIRST {count} ROWS WITH TIES", count = 2 * reach.max(1));
        sql!(
            "({partition} AND {test}\nORDER BY {column} {direction} {limit})",
            partition,
            test,
            column,
            direction,
            limit
        )
    };
    let mut searches = vec![
        all(sql!("input.{column} = wanted.{column}", column)),
        nearest(&sql!("input.{column} < wanted.{column}", column), sql!("DESC")),
        nearest(&sql!("input.{column} > wanted.{column}", column), sql!("ASC")),
    ];
    if may_be_null {
        // NULLs sort at one end, next to whichever values are there.
        let values_beside_null = sql!("wanted.{column} IS NULL AND input.{column} IS NOT NULL", column);
        searches.push(all(sql!("input.{column} IS NULL", column)));
        searches.push(nearest(&values_beside_null, sql!("DESC")));
        searches.push(nearest(&values_beside_null, sql!("ASC")));
    }
    let around = subquery(&union_all(searches), sql!("around"));
    sql!("SELECT DISTINCT ON (place) around.* FROM {changed} AS wanted\nCROSS JOIN LATERAL {around}", changed, around)
}
