//! Walks a program from its sources to its result, and calls the rule of each operator's method.

use super::context::{NodeChange, RuleContext};
use super::operators::{
    accumulate, arrange, as_of, clock, group, join, linear, loop_all, loop_distinct, outer, positions, scan, segments,
    top_k, window,
};
use super::runtime::{Edit, Runtime};
use crate::error::Result;
use crate::physical::{Method, Program, StateTable};
use crate::plan::NodeId;

/// Brings every state table, and the dynamic table, up to date with the pending changes.
pub fn refresh(program: &Program, runtime: &mut dyn Runtime) -> Result<()> {
    let mut context = RuleContext::new(program, runtime)?;
    for (id, operator) in program.operators() {
        context.begin_rule(id);
        let change = apply_rule(&mut context, id, &operator.method)?;
        context.end_rule(change);
        context.update_arrangement(id)?;
        if operator.has_several_readers {
            context.compute_change(id)?;
        }
    }
    match &program.separate_result {
        Some(table) => write_result(&mut context, table),
        None => Ok(()),
    }
}

fn apply_rule(context: &mut RuleContext, id: NodeId, method: &Method) -> Result<NodeChange> {
    match method {
        Method::Constant => Ok(NodeChange::None),
        Method::ReadLog { source, names } => scan::refresh(context, id, source, names),
        Method::RowByRow { input } => Ok(linear::refresh(context, id, *input)),
        Method::Union { inputs } => Ok(linear::refresh_union(context, id, inputs)),
        Method::FollowClock(reads) => clock::refresh(context, id, reads),
        Method::InnerJoin(search) => {
            window::cancel_unchanged_totals(context, &search.join)?;
            join::refresh(context, id, search)
        }
        Method::OuterJoin(search) => outer::refresh(context, id, search),
        Method::AsOf(search) => as_of::refresh(context, id, search),
        Method::RecomputeGroups { input, aggregates } => group::refresh(context, id, input, aggregates),
        Method::Accumulate { accumulate, input, extremes, shows_only_keys } => {
            let change = accumulate::refresh(context, id, accumulate, input, extremes)?;
            if *shows_only_keys { accumulate::keys_that_came_or_went(context, id, change) } else { Ok(change) }
        }
        Method::Positions(operator, search) => positions::refresh(context, id, operator, search),
        Method::TopK { top, first_rows } => top_k::refresh(context, id, top, first_rows),
        Method::RecomputePartitions(window) => window::refresh(context, id, window),
        Method::RecomputeSegments(ordered) => segments::refresh(context, id, ordered),
        Method::Loop(looped) => match looped.distinct {
            Some(derivations) => loop_distinct::refresh(context, id, looped, derivations),
            None => loop_all::refresh(context, id, looped),
        },
        Method::Feedback => Ok(NodeChange::None),
        Method::Arrange { input } => arrange::refresh(context, id, *input),
    }
}

/// Applies the root's change to the dynamic table.
fn write_result(context: &mut RuleContext, table: &StateTable) -> Result<()> {
    let Some(query) = context.change(context.plan.root) else { return Ok(()) };
    let change = context.query("result".into(), &query)?;
    context.runtime.note_computed(context.plan.root, change.count);
    if change.count > 0 {
        context.runtime.write(None, table, Edit::Apply { change: &change, old: None })?;
    }
    Ok(())
}
