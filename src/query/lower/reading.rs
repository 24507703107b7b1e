//! How a query's rows are read by the query around it. A recursive CTE needs to know, because PostgreSQL computes only
//! as many of its rows as are asked for, and gives them round by round.

use crate::plan::Order;
use crate::query::syntax::{Distinct, Joined, Query, Scalar, ScalarKind, Sublink, Test};

#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Whether the order of the rows can show in the result, if only among rows that tie in an `ORDER BY`.
    pub in_order: bool,
    /// Whether that order can show where no `ORDER BY` comes before it.
    pub relies_on_order: bool,
    /// Whether a condition may be applied to the rows.
    pub is_filtered: bool,
    /// Whether some plan of PostgreSQL's may leave rows unread. A join does that if its other side is empty, for one.
    pub may_skip_rows: bool,
    pub extent: Extent,
}

/// How soon the reader may stop.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Eq, Ord)]
pub enum Extent {
    #[default]
    AllRows,
    /// It searches the rows for a value of each outer row. So it reads them all, unless every search succeeds.
    UntilEachMatches,
    FirstRows,
}

impl Reading {
    pub fn of_sublink(link: &Sublink) -> Self {
        let extent = match &link.test {
            Test::Exists if is_equated_to_outer_row(&link.query.from) => Extent::UntilEachMatches,
            Test::Any(conditions) if conditions.iter().any(|condition| equated(condition).is_some()) => {
                Extent::UntilEachMatches
            }
            Test::Exists | Test::Any(_) => Extent::FirstRows,
            Test::Single(_) | Test::Array => Extent::AllRows,
        };
        let is_array = matches!(link.test, Test::Array);
        Self { in_order: is_array, relies_on_order: is_array, is_filtered: false, may_skip_rows: true, extent }
    }

    /// How a query that is read in this way reads its own `FROM`.
    pub fn of_from(self, query: &Query, in_order: bool) -> Self {
        let is_filtered = self.is_filtered || has_condition(&query.from);
        let may_skip_rows = self.may_skip_rows || !reads_all_rows(query);
        if let Some(grouping) = &query.grouping {
            let relies_on_order =
                grouping.aggregates.iter().any(|call| call.follows_order && call.sorted_by.is_empty());
            return Self { in_order, relies_on_order, is_filtered, may_skip_rows, extent: Extent::AllRows };
        }
        let is_sorted = !query.order.is_empty();
        let picks_rows = query.limit.is_some() || matches!(query.distinct, Some(Distinct::On(_)));
        let mut calls = query.window_calls.iter();
        let has_unsorted_window = calls.any(|call| call.follows_order && query.windows[call.window].order.is_empty());
        let relies_on_order = in_order && (has_unsorted_window || (!is_sorted && (picks_rows || self.relies_on_order)));
        // PostgreSQL stops reading at the first row that fails a condition such as `row_number() OVER () <= 5`.
        let has_window_without_sort =
            query.windows.iter().any(|window| window.partition.is_empty() && window.order.is_empty());
        let extent = if self.is_filtered && has_window_without_sort {
            Extent::FirstRows
        } else if is_sorted {
            Extent::AllRows
        } else if query.limit.as_ref().is_some_and(|limit| limit.count.is_some()) {
            Extent::FirstRows
        } else {
            self.extent
        };
        Self { in_order, relies_on_order, is_filtered, may_skip_rows, extent }
    }

    /// What two readers of the same rows ask for together.
    pub fn and(self, other: Self) -> Self {
        Self {
            in_order: self.in_order || other.in_order,
            relies_on_order: self.relies_on_order || other.relies_on_order,
            is_filtered: self.is_filtered || other.is_filtered,
            may_skip_rows: self.may_skip_rows || other.may_skip_rows,
            extent: self.extent.max(other.extent),
        }
    }
}

/// Whether all rows of `FROM` are sure to be read, if all of the query's own are.
fn reads_all_rows(query: &Query) -> bool {
    let has_having = query.grouping.as_ref().is_some_and(|grouping| !grouping.having.is_empty());
    is_bare_item(&query.from) && !has_having && query.distinct.is_none() && query.limit.is_none()
}

fn is_bare_item(joined: &Joined) -> bool {
    match joined {
        Joined::Item(_) => true,
        Joined::Inner(parts, conditions) => conditions.is_empty() && parts.len() <= 1 && parts.iter().all(is_bare_item),
        Joined::Outer { .. } => false,
    }
}

fn has_condition(joined: &Joined) -> bool {
    match joined {
        Joined::Item(_) => false,
        Joined::Inner(parts, conditions) => !conditions.is_empty() || parts.iter().any(has_condition),
        Joined::Outer { .. } => true,
    }
}

fn is_equated_to_outer_row(from: &Joined) -> bool {
    let Joined::Inner(_, conditions) = from else { return false };
    conditions.iter().filter_map(equated).flatten().any(reads_outer_row)
}

/// The two sides, if the condition is an equality.
fn equated(condition: &Scalar) -> Option<&[Scalar]> {
    match &condition.kind {
        ScalarKind::Compare(comparison, sides) if comparison.order == Order::Equal => Some(sides),
        _ => None,
    }
}

fn reads_outer_row(value: &Scalar) -> bool {
    match &value.kind {
        ScalarKind::Column { levels_up, .. } => *levels_up > 0,
        ScalarKind::Sql(_, arguments) => arguments.iter().any(reads_outer_row),
        _ => false,
    }
}
