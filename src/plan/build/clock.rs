//! Moves the clock out of joins, aggregates and windows, into a map below them.
//!
//! Only filters, maps and expansions follow the clock. So `count(*) FILTER (WHERE at > now())` becomes
//! `count(*) FILTER (WHERE c5)` over a map with `c5 := at > now()`. To the group, a row for which the clock changes
//! `c5` is like any row that was updated.

use crate::plan::{Col, Expr, Join, NodeId, Pace, Plan};
use crate::sql::Type;

impl Plan {
    /// The value, with a new column of `input` in the place of each part that reads the clock.
    pub fn without_clock(&mut self, input: &mut NodeId, value: &Expr) -> Expr {
        let mut moved = Vec::new();
        for part in value.clock_parts() {
            moved.push((part, self.compute_clock_part(input, part)));
        }
        with_columns(value, &moved)
    }

    /// Moves the clock out of the conditions of an outer join, and into its sides. Does nothing if a threshold reads
    /// both sides, or if every left row would change at every refresh.
    pub(super) fn move_clock_into_sides(&mut self, left: &mut NodeId, right: &mut NodeId, on: &mut Vec<Expr>) {
        let parts: Vec<&Expr> = on.iter().flat_map(Expr::clock_parts).collect();
        let can_move = |part: &&Expr| match part {
            Expr::Clock(value) => value.pace != Pace::Continuous,
            test => self.is_value_of(test, *left) || self.is_value_of(test, *right),
        };
        if !parts.iter().all(can_move) {
            return;
        }
        let mut moved = Vec::new();
        for part in parts {
            let side = if self.is_value_of(part, *right) { &mut *right } else { &mut *left };
            moved.push((part, self.compute_clock_part(side, part)));
        }
        *on = on.iter().map(|condition| with_columns(condition, &moved)).collect();
    }

    /// If the condition equates a value of the left row with one of the right row, has each side compute its value
    /// where that reads the clock. As a filter above the join, the condition would leave a cross product.
    pub(super) fn move_clock_out_of_equality(&mut self, join: &mut Join, condition: &mut Expr) {
        let Some((first, second)) = condition.as_equality() else { return };
        let inputs = if self.is_value_of(first, join.left) && self.is_value_of(second, join.right) {
            [&mut join.left, &mut join.right]
        } else if self.is_value_of(first, join.right) && self.is_value_of(second, join.left) {
            [&mut join.right, &mut join.left]
        } else {
            return;
        };
        let Expr::Compare(comparison, sides) = condition else { return };
        for (index, input) in inputs.into_iter().enumerate() {
            if sides[index].reads_clock() {
                sides[index] = self.compute(input, sides[index].clone(), &comparison.types[index]).into();
            }
        }
    }

    fn compute_clock_part(&mut self, input: &mut NodeId, part: &Expr) -> Col {
        let of = match part {
            Expr::Clock(value) => value.of.clone(),
            _ => Type::boolean(),
        };
        self.compute(input, part.clone(), &of)
    }
}

fn with_columns(value: &Expr, moved: &[(&Expr, Col)]) -> Expr {
    let replaced =
        value.replace(&|part| moved.iter().find(|(known, _)| *known == part).map(|(_, column)| column.into()));
    // What is left of a test without thresholds is the test as the query has it.
    without_comparisons(&replaced)
}

fn without_comparisons(value: &Expr) -> Expr {
    value.replace(&|part| match part {
        Expr::ClockTest(parts) => Some(without_comparisons(&parts[0])),
        _ => None,
    })
}
