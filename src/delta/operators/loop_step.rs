//! What both rules for a loop share: the change that they start from, and one round.
//!
//! The step treats each row of its feedback on its own. So with its other inputs as they are now:
//!
//! ```text
//! f(R + ΔR) = f(R) + f(ΔR)
//! ```
//!
//! If the step joins `staff` on `boss = id`, a round with Ann at the weight −1 gives all who report to her at −1.

use crate::delta::clauses::{as_input, subquery, union_all, weighted};
use crate::delta::context::{NodeChange, RuleContext};
use crate::delta::plain;
use crate::delta::runtime::Rows;
use crate::error::Result;
use crate::physical::{JoinSearch, Method};
use crate::plan::{Col, JoinKind, Loop, NodeId, Op};
use crate::sql::{Sql, sql};
use std::collections::BTreeSet;

/// What the base and the step gain and lose while the loop's stored rows stay as they are.
pub fn first_change(context: &mut RuleContext, id: NodeId, looped: &Loop) -> Result<Option<Rows>> {
    let columns = looped.input_columns();
    let mut terms = Vec::new();
    for input in [looped.base, looped.step] {
        terms.extend(context.change(input).map(|change| weighted_rows(&columns, &as_input(&change))));
    }
    if terms.is_empty() {
        return Ok(None);
    }
    Ok(context.query_consolidated(format!("first_{id}"), &columns, &union_all(terms))?.unless_empty())
}

pub fn weighted_rows(columns: &[Col], from: &Sql) -> Sql {
    sql!("SELECT {list} FROM {from}", list = weighted(columns, sql!("w")), from)
}

pub struct Step<'a> {
    looped: &'a Loop,
    /// The nodes whose rows depend on the feedback.
    inside: BTreeSet<NodeId>,
}

impl<'a> Step<'a> {
    pub fn new(context: &RuleContext, looped: &'a Loop) -> Self {
        Self { looped, inside: context.plan.inside_loop(looped.step, looped.level) }
    }

    /// A query for the weighted rows that follow from these in one round.
    pub fn applied_to(&self, context: &mut RuleContext, rows: &Rows) -> Result<Sql> {
        let change = self.change_of(context, self.looped.step, rows)?;
        Ok(weighted_rows(&self.looped.input_columns(), &as_input(&change)))
    }

    /// An arrangement inside the loop has been given the change of the step's other inputs. This adds that of the
    /// loop's own rows.
    pub fn update_arrangements(&self, context: &mut RuleContext, change: &Rows) -> Result<()> {
        // Nothing reads those arrangements again in this run.
        if context.runtime.is_preview() {
            return Ok(());
        }
        let mut arranged = Vec::new();
        for &id in &self.inside {
            arranged.push(id);
            if let Method::FollowClock(clock) = &context.program[id].method {
                arranged.extend(clock.searches.iter().map(|rows_ahead| rows_ahead.node));
            }
        }
        arranged.retain(|&id| context.is_arranged(id));
        for id in arranged {
            let query = self.change_of(context, id, change)?;
            context.set_change(id, NodeChange::Query(query));
            context.update_arrangement(id)?;
        }
        Ok(())
    }

    /// A query for the change of a node inside the loop, if the feedback changes by these rows.
    fn change_of(&self, context: &mut RuleContext, id: NodeId, rows: &Rows) -> Result<Sql> {
        let node = &context.plan[id];
        if let Method::InnerJoin(search) | Method::OuterJoin(search) = &context.program[id].method {
            return self.change_of_join(context, &node.columns, search, rows);
        }
        let mut inputs = Vec::new();
        for input in node.op.inputs() {
            inputs.push(as_input(&self.change_of(context, input, rows)?));
        }
        Ok(match node.op {
            Op::Feedback { .. } => weighted_rows(&node.columns, &sql!("{rows}", rows)),
            Op::Union { .. } => union_all(inputs.iter().map(|input| weighted_rows(&node.columns, input))),
            _ => plain::row_by_row(node, &inputs[0], Some(sql!("w"))),
        })
    }

    fn change_of_join(
        &self,
        context: &mut RuleContext,
        columns: &[Col],
        search: &JoinSearch,
        rows: &Rows,
    ) -> Result<Sql> {
        let join = &search.join;
        let (left, right, on) = if self.inside.contains(&join.left) {
            let right = context.searched(&search.in_right.search)?;
            (self.change_of(context, join.left, rows)?, right, search.conditions_for(&search.in_right))
        } else {
            let left = context.searched(&search.in_left.search)?;
            (left, self.change_of(context, join.right, rows)?, search.conditions_for(&search.in_left))
        };
        let JoinKind::Mark(mark) = join.kind else {
            return Ok(plain::joined(weighted(columns, sql!("w")), &left, &right, join.kind, &on));
        };
        let marked = sql!(
            "SELECT *, EXISTS (SELECT FROM {right} WHERE {on}) AS {mark} FROM {left}",
            right = subquery(&right, sql!("b")),
            on = Sql::all(&on),
            mark,
            left = subquery(&left, sql!("a"))
        );
        Ok(weighted_rows(columns, &as_input(&marked)))
    }
}
