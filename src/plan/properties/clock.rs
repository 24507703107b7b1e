//! How an expression depends on the clock.
//!
//! `CASE WHEN at > now() - interval '1 hour' THEN current_date - day END` depends on it in two ways. The comparison is
//! a *threshold*, which changes only for the rows whose `at` its bound passes. `current_date` is a plain value of the
//! clock, and when that changes, any row may.

use crate::plan::Expr;
use crate::sql::{Class, Type, sql};

/// A comparison of a row's value with a bound that only the clock moves.
pub struct Threshold<'a> {
    pub value: &'a Expr,
    pub value_type: &'a Type,
    pub bound: &'a Expr,
}

impl Expr {
    /// The thresholds of a test whose result changes only where one of their bounds passes the row's value. Any other
    /// expression has none.
    pub fn thresholds(&self) -> Vec<Threshold<'_>> {
        let comparisons = match self {
            Self::ClockTest(parts) => &parts[1..],
            _ => std::slice::from_ref(self),
        };
        let thresholds: Option<Vec<Threshold>> = comparisons.iter().map(as_threshold).collect();
        thresholds.unwrap_or_default()
    }

    /// The outermost parts that read the clock and are either tests with thresholds or values of the clock.
    pub fn clock_parts(&self) -> Vec<&Expr> {
        self.clock_parts_where(&|_| true)
    }

    /// As [`Self::clock_parts`], but a test is taken apart unless all its thresholds are accepted.
    pub fn clock_parts_where(&self, accepts: &impl Fn(&Threshold) -> bool) -> Vec<&Expr> {
        let thresholds = self.thresholds();
        if !thresholds.is_empty() && thresholds.iter().all(accepts) {
            return vec![self];
        }
        match self {
            Self::Clock(_) => vec![self],
            Self::ClockTest(parts) => parts[0].clock_parts_where(accepts),
            _ => self.arguments().iter().flat_map(|argument| argument.clock_parts_where(accepts)).collect(),
        }
    }
}

fn as_threshold(expression: &Expr) -> Option<Threshold<'_>> {
    let Expr::Compare(comparison, sides) = expression else { return None };
    let bound_side = (0..2).find(|&side| sides[side].reads_clock() && !sides[side].reads_row())?;
    let value = &sides[1 - bound_side];
    let value_type = &comparison.types[1 - bound_side];
    let fits_index = value_type.width.is_some() || value_type.class == Class::Numeric;
    if value.reads_clock() || !value.reads_row() || !fits_index || !comparison.types.iter().all(has_plain_order) {
        return None;
    }
    Some(Threshold { value, value_type, bound: &sides[bound_side] })
}

/// Whether PostgreSQL's own `<=` and `>=` give the order in which the type is compared.
fn has_plain_order(of: &Type) -> bool {
    of.equals == Some(sql!("=")) && of.collation.is_none()
}
