//! A loop that keeps all its rows, as `UNION ALL` does. With Rₖ the rows of level k, and f the step:
//!
//! ```text
//! ΔR₀ = Δbase        ΔRₖ₊₁ = f(ΔRₖ) + (f − f₀)(old Rₖ)
//! ```
//!
//! The last term is the step's change over the stored rows, which the rules inside the loop have already given. Rows
//! cancel at each level, so the loop goes on only below the rows that really differ.
//!
//! Take a chain of bosses: Ann, Bob, Cy. Bob now reports to Cy, so that neither leads to Ann. The step's change takes
//! Bob from level 1, and adds him at level 3, below the stored Cy. Level 1 loses Bob, so level 2 loses Cy, so level 3
//! loses Bob. That cancels the Bob who was added, and the loop ends. Without levels, the first two would have cancelled.

use super::loop_step::{Step, first_change};
use crate::delta::clauses::{union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::loop_limit::Progress;
use crate::delta::runtime::{Edit, Rows};
use crate::error::Result;
use crate::plan::{Loop, NodeId};
use crate::sql::{Sql, sql};

pub fn refresh(context: &mut RuleContext, id: NodeId, looped: &Loop) -> Result<NodeChange> {
    let Some(first) = first_change(context, id, looped)? else { return Ok(NodeChange::None) };
    let step = Step::new(context, looped);
    let Some(change) = all_levels(context, id, looped, &step, &first)? else { return Ok(NodeChange::None) };
    step.update_arrangements(context, &change)?;
    let NodeChange::Rows(written) = context.write(id, Edit::Apply { change: &change, old: None })? else {
        return Ok(NodeChange::None);
    };
    // A reader does not see that a row has moved to another level.
    Ok(context.runtime.consolidate(format!("net_{written}"), &context.plan[id].columns, &written)?.into())
}

/// The sum of ΔRₖ over all levels.
fn all_levels(context: &mut RuleContext, id: NodeId, looped: &Loop, step: &Step, first: &Rows) -> Result<Option<Rows>> {
    let columns = looped.input_columns();
    let list = weighted(&columns, sql!("w"));
    let select = |rows: &Rows| sql!("SELECT {list} FROM {rows}", list, rows);
    let by_level = sql!(
        "SELECT {list}, lead({level}) OVER (ORDER BY {level}) - {level} AS gap FROM {first} ORDER BY {level}",
        list,
        level = looped.level,
        first
    );
    let waiting = context.query(format!("waiting_{id}"), &by_level)?;

    let mut change = None;
    let mut progress = Progress::default();
    let mut carried: Option<Rows> = None;
    // How many levels the next rows in `waiting` are ahead, if there are any.
    let mut gap = Some(0);
    while carried.is_some() || gap.is_some() {
        let mut terms: Vec<Sql> = carried.iter().map(select).collect();
        if gap == Some(0) || carried.is_none() {
            let due;
            (due, gap) = context.runtime.take_run(format!("due_{id}"), &waiting)?;
            terms.push(select(&due));
        }
        let level = context.query_consolidated(format!("level_{id}"), &columns, &union_all(terms))?;
        carried = None;
        if level.count > 0 {
            progress.add_round(context, id, looped, &level)?;
            change = Some(context.runtime.append(format!("levels_{id}"), &level)?);
            let query = step.applied_to(context, &level)?;
            carried = context.query(format!("carried_{id}"), &query)?.unless_empty();
        }
        gap = gap.map(|levels| levels - 1);
        if !context.runtime.repeats(&format!("due_{id}"))? {
            break;
        }
    }
    Ok(change)
}
