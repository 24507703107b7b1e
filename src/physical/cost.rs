//! What each method reads, in the words that `freshet.explain` prints.

use super::join_search::{Band, JoinSearch};
use super::method::{Method, NextExtremes};
use crate::plan::{JoinKind, Plan};

pub fn of(plan: &Plan, method: &Method) -> &'static str {
    match method {
        Method::Constant => "never changes",
        Method::ReadLog { .. } => "reads the pending changes from the log",
        Method::RowByRow { .. } | Method::Union { .. } => "reads the changed rows only",
        Method::FollowClock(clock) => clock.cost(),
        Method::InnerJoin(search) if plan.side_with_totals(&search.join).is_some() => {
            "gives the changed rows their partition's aggregates; a new aggregate changes every row of its partition"
        }
        Method::InnerJoin(search) | Method::OuterJoin(search) => of_join(search),
        Method::AsOf(_) => {
            "looks up the nearest right row of each changed left row, and the left rows up to the next right row \
             of each changed right row"
        }
        Method::RecomputeGroups { input, .. } if input.has_few_rows_per_key => {
            "puts each changed group together from its few stored rows"
        }
        Method::RecomputeGroups { input, .. } if input.keys.is_empty() => {
            "recomputes the aggregates from all input rows"
        }
        Method::RecomputeGroups { .. } => "recomputes the aggregates of each changed group from its input rows",
        Method::Accumulate { extremes: NextExtremes::InWholeGroup(_), .. } => {
            "adds the changed rows to stored aggregates, and reads a group if one of its many extremes left"
        }
        Method::Accumulate { extremes: NextExtremes::EachInOrder(extremes), .. } if extremes.is_empty() => {
            "adds the changed rows to stored aggregates, and reads a group only if a NaN or an infinity left"
        }
        Method::Accumulate { .. } => {
            "adds the changed rows to stored aggregates, and looks up the next extreme if one left"
        }
        Method::Positions(..) => "moves each stored position, past at most as many values as have changed",
        Method::TopK { .. } => {
            "compares the changed rows with the stored ones, and looks up the first rows again if one of those left"
        }
        Method::RecomputePartitions(_) => {
            "recomputes each changed partition from its stored rows; one new row can change every row of it"
        }
        Method::RecomputeSegments(ordered) if ordered.carried.is_empty() => {
            "recomputes the stored rows whose frames hold a changed row"
        }
        Method::RecomputeSegments(_) => {
            "recomputes from each changed row until the stored values agree again, at worst to the end of its partition"
        }
        Method::Loop(looped) if looped.distinct.is_some() => {
            "counts the ways to each row that follows from a changed row, and goes on from those that come or go"
        }
        Method::Loop(_) => "goes on from each row that differs at its level, so a row that moves changes all below it",
        Method::Feedback => "is the stored rows of its loop",
        Method::Arrange { .. } => "writes the changed rows",
    }
}

fn of_join(search: &JoinSearch) -> &'static str {
    let sides = [&search.in_left, &search.in_right];
    let is_inner = search.join.kind == JoinKind::Inner;
    if sides.iter().all(|side| side.search.reads_everything()) {
        "compares each side's changed rows with the whole other side, so one changed row can change many"
    } else if search.existence.is_some() {
        "looks up the changed rows in the right side, and the left rows of a value only if it came or went there"
    } else if sides.iter().any(|side| side.band.as_ref().is_some_and(Band::has_hidden_bound)) {
        "looks up each side's changed rows in the other, and where only a bound moves, the rows that it has passed"
    } else if is_inner {
        "looks up each side's changed rows in the other side"
    } else {
        "looks up each side's changed rows in the other, and checks who gained or lost its last match"
    }
}
