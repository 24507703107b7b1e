//! A loop that keeps each row once, as `UNION` does. Each stored row has a level, and counts its derivations:
//!
//! ```text
//! count = its copies in base + f(shown rows)        supports = those from the base, or from a lower level
//! ```
//!
//! Rows in a cycle keep each other's counts above 0. But supports cannot form a cycle, so a row that has one stays.
//! A refresh first hides the rows that lose their last support, round by round. It then shows each row that still has
//! a derivation, at a level above all those that it follows from, and so on for the rows that follow from it.
//!
//! Take the nodes that 1 reaches by 1 → 2, 2 → 3 and 3 → 2. Node 2 has two derivations, of which that from 1 is its
//! support. If 1 → 2 goes, 2 is hidden, and then 3. That takes the other derivation from 2, so both are gone. If
//! 1 → 3 came as well, 3 still has a support. It stays, and 2 is shown again.

use super::loop_step::{Step, first_change};
use crate::delta::clauses::{columns_and, subquery, union_all};
use crate::delta::context::{NodeChange, RuleContext, change_name};
use crate::delta::loop_limit::Progress;
use crate::delta::runtime::{Edit, Rows};
use crate::delta::{derivations, keyed};
use crate::error::Result;
use crate::plan::{Derivations, Loop, NodeId, Plan};
use crate::sql::{Sql, sql};

#[derive(Clone, Copy)]
enum Phase {
    Hide,
    Show,
}

/// The steps of one refresh of one loop.
struct DistinctLoop<'a> {
    plan: &'a Plan,
    id: NodeId,
    looped: &'a Loop,
    derivations: Derivations,
    step: Step<'a>,
    /// The rows that have been hidden and shown so far, with the weights −1 and +1.
    change: Option<Rows>,
}

pub fn refresh(context: &mut RuleContext, id: NodeId, looped: &Loop, derivations: Derivations) -> Result<NodeChange> {
    let Some(first) = first_change(context, id, looped)? else { return Ok(NodeChange::None) };
    let step = Step::new(context, looped);
    let mut rule = DistinctLoop { plan: context.plan, id, looped, derivations, step, change: None };
    rule.run(context, Phase::Hide, first.clone())?;

    // With the weight 0 these rows change no count, and are only looked at.
    let list = columns_and(&looped.values, [sql!("CAST(0 AS bigint) AS {level}, 0 AS w", level = looped.level)]);
    let mut doubtful = vec![sql!("SELECT {list} FROM {first} WHERE w > 0", list, first)];
    if let Some(hidden) = &rule.change {
        doubtful.push(sql!("SELECT {list} FROM {hidden}", list, hidden));
    }
    let doubtful = context.query(format!("doubtful_{id}"), &union_all(doubtful))?;
    rule.run(context, Phase::Show, doubtful)?;

    let Some(change) = rule.change else { return Ok(NodeChange::None) };
    rule.step.update_arrangements(context, &change)?;
    Ok(context.runtime.consolidate(change_name(id), &context.plan[id].columns, &change)?.into())
}

impl DistinctLoop<'_> {
    /// Counts the derived rows, and goes on with what follows from the rows that are hidden or shown by that.
    fn run(&mut self, context: &mut RuleContext, phase: Phase, mut derived: Rows) -> Result<()> {
        let id = self.id;
        let mut progress = Progress::default();
        while let Some(flipped) = self.round(context, phase, &derived)? {
            progress.add_round(context, id, self.looped, &flipped)?;
            self.change = Some(context.runtime.append(format!("all_flipped_{id}"), &flipped)?);
            let query = self.step.applied_to(context, &flipped)?;
            derived = context.query(format!("derived_{id}"), &query)?;
            if !context.runtime.repeats(&format!("keys_{id}"))? {
                break;
            }
        }
        Ok(())
    }

    /// Writes the new counts, and gives the rows that it has hidden or shown.
    fn round(&self, context: &mut RuleContext, phase: Phase, derived: &Rows) -> Result<Option<Rows>> {
        let Self { plan, id, looped, derivations, .. } = *self;
        if derived.count == 0 {
            return Ok(None);
        }
        let Some(keys) = keyed::changed_keys(context, id, &looped.values, &derived.as_query())? else {
            return Ok(None);
        };
        let old = context.stored_rows(id, &keys)?;
        let counted = derivations::added(plan, looped, derivations, &old.as_query(), &derived.as_query());
        let decided = context.query(format!("decided_{id}"), &self.decided(phase, &counted))?;
        let new = sql!(
            "SELECT {list} FROM {decided} WHERE {count} > 0",
            list = Sql::list(looped.columns()),
            decided,
            count = derivations.count
        );
        let new = context.query(format!("new_{id}"), &new)?;
        context.runtime.write(None, context.program.state(id), Edit::Replace { old: &old, new: &new })?;

        let weight = match phase {
            Phase::Hide => -1,
            Phase::Show => 1,
        };
        let flipped = sql!(
            "SELECT {list}, true AS {shown}, {weight} AS w FROM {decided} WHERE flips",
            list = Sql::list(looped.input_columns()),
            shown = derivations.shown,
            weight,
            decided
        );
        Ok(context.query(format!("flipped_{id}"), &flipped)?.unless_empty())
    }

    /// A query for the counted rows as they are to be stored. The column `flips` marks those that are hidden or shown.
    fn decided(&self, phase: Phase, counted: &Sql) -> Sql {
        let Loop { values, level, .. } = self.looped;
        let Derivations { shown, count, supports, highest } = self.derivations;
        let (flips, placed) = match phase {
            Phase::Hide => {
                (sql!("{shown} AND {supports} <= 0", shown, supports), sql!("{level}, {supports}", level, supports))
            }
            Phase::Show => (
                self.is_to_be_shown(),
                sql!(
                    "CASE WHEN flips THEN {highest} ELSE {level} END AS {level},\n\
                     CASE WHEN flips THEN {count} ELSE {supports} END AS {supports}",
                    highest,
                    level,
                    count,
                    supports
                ),
            ),
        };
        let marked =
            sql!("SELECT *, {flips} AS flips FROM {counted}", flips, counted = subquery(counted, sql!("counted")));
        // A row that loses more derivations than it has shows that the state is wrong, and raises an error.
        sql!(
            "SELECT {list}, {shown} <> flips AS {shown}, {count}, {highest}, flips,\n{placed}\nFROM {marked}\n\
             WHERE CASE WHEN {count} < 0 THEN freshet.missing_row() ELSE true END",
            list = Sql::list(values),
            shown,
            count,
            highest,
            placed,
            marked = subquery(&marked, sql!("marked"))
        )
    }

    /// The condition that a row has a derivation, and that neither it nor an equal row is shown.
    fn is_to_be_shown(&self) -> Sql {
        let Derivations { shown, count, highest, .. } = self.derivations;
        let is_derived = sql!("NOT {shown} AND {count} > 0", shown, count);
        if self.plan.are_identical_if_equal(&self.looped.values) {
            return is_derived;
        }
        sql!(
            "{is_derived} AND row_number() OVER (PARTITION BY {list} ORDER BY {shown} DESC, {count} = 0, {highest}) = 1",
            is_derived,
            list = Sql::list(&self.looped.values),
            shown,
            count,
            highest
        )
    }
}
