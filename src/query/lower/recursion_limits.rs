//! The recursive CTEs that a loop cannot stand for.

use super::reading::{Extent, Reading};
use crate::plan::{JoinKind, LoopLimit, NodeId, Op, Plan};
use crate::query::syntax::{IfSupported, unsupported};
use std::collections::BTreeSet;

/// The step must treat each row of the round before on its own. `inside` has the nodes that depend on those rows.
pub fn check_linear(plan: &Plan, inside: &BTreeSet<NodeId>) -> IfSupported<()> {
    for &id in inside {
        let construct = match &plan[id].op {
            Op::Feedback { .. } | Op::Filter { .. } | Op::Map { .. } | Op::Expand { .. } => continue,
            Op::Join(join) if !inside.contains(&join.right) => continue,
            Op::Join(join) if join.kind == JoinKind::Inner && !inside.contains(&join.left) => continue,
            Op::Union { inputs } if inputs.iter().all(|input| inside.contains(input)) => continue,
            Op::Join(_) => "a join of a round's rows with each other",
            Op::Union { .. } => "a branch that does not read the round before",
            Op::Window(_) => "a window function or OFFSET",
            Op::TopK(_) => "LIMIT or DISTINCT ON",
            Op::Group { .. } | Op::Accumulate(_) => "DISTINCT, GROUP BY or a set operation",
            Op::Loop(_) => "another recursion",
            _ => "a subquery that is correlated other than by equalities, or a very large expression,",
        };
        return unsupported(&format!("{construct} in the recursive term of a CTE"));
    }
    Ok(())
}

/// A loop computes all its rows. So it does not stand for a CTE whose form says that only its reader's stopping ends it.
/// Where the data may make it so, the loop gets a limit.
pub fn limit_of(plan: &Plan, inside: &BTreeSet<NodeId>, is_distinct: bool, reading: Reading) -> IfSupported<LoopLimit> {
    let mut searches_rows = false;
    let mut has_condition = false;
    let mut makes_values = false;
    for &id in inside {
        let op = &plan[id].op;
        has_condition |= matches!(op, Op::Filter { .. } | Op::Join(_) | Op::Expand { .. });
        searches_rows |= op.inputs().iter().any(|input| !inside.contains(input) && !plan.has_one_row(*input));
        makes_values |= matches!(op, Op::Expand { .. });
        makes_values |= op.computed().iter().any(|(_, value)| value.as_column().is_none());
    }
    // The inputs have only so many combinations of values.
    if is_distinct && !makes_values {
        return Ok(LoopLimit::None);
    }
    let may_be_endless = match reading.extent {
        Extent::AllRows => !has_condition && !is_distinct,
        Extent::UntilEachMatches => !has_condition,
        Extent::FirstRows => true,
    };
    if may_be_endless {
        return unsupported("a recursive CTE that may end only because LIMIT, EXISTS or their like stop reading it");
    }
    if !reading.may_skip_rows {
        return Ok(LoopLimit::None);
    }
    Ok(if searches_rows { LoopLimit::SizeAndDepth } else { LoopLimit::Size })
}
