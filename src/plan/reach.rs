//! Which other rows the result of a window function depends on.
//!
//! A moving average reads the rows near its own. A running total reads all the rows before its own, but the total of an
//! earlier row stands in for most of them. `ntile` needs the whole partition.

use super::{Expr, FoldKind, Frame, FrameBound, FrameUnit, Ranking, Window, WindowCall, WindowKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Before,
    After,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Before, Self::After];

    pub fn opposite(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reach {
    /// The rows that are read themselves. This frame is bounded, and has the current row.
    pub near: Frame,
    /// The side on which the result of another row stands in for all further rows.
    pub carried_from: Option<Side>,
    /// Whether a row can be computed only together with all its peers.
    pub reads_peers: bool,
}

impl Reach {
    fn rows(before: i64, after: i64) -> Self {
        let start = FrameBound::Preceding(Expr::integer(before));
        let end = FrameBound::Following(Expr::integer(after));
        Self { near: Frame::between(FrameUnit::Rows, start, end), carried_from: None, reads_peers: false }
    }

    /// As far as the offsets of the frame lead away from the current row.
    fn within(frame: &Frame) -> Self {
        let mut near = Frame::between(frame.unit, FrameBound::CurrentRow, FrameBound::CurrentRow);
        // A start lies further back than an end, and an end further ahead than a start.
        if let Some(bound) = [&frame.start, &frame.end].into_iter().find(|bound| bound.is_preceding()) {
            near.start = bound.clone();
        }
        if let Some(bound) = [&frame.end, &frame.start].into_iter().find(|bound| bound.is_following()) {
            near.end = bound.clone();
        }
        Self { near, carried_from: None, reads_peers: frame.reads_peers() }
    }

    fn carried(self, side: Side) -> Self {
        Self { carried_from: Some(side), ..self }
    }

    /// How many rows or groups of peers are read on one side, if a constant says that.
    pub fn steps(&self, side: Side) -> Option<i64> {
        let bound = match side {
            Side::Before => &self.near.start,
            Side::After => &self.near.end,
        };
        match (bound, self.near.unit) {
            (FrameBound::CurrentRow, _) => Some(0),
            (FrameBound::Preceding(offset) | FrameBound::Following(offset), FrameUnit::Rows | FrameUnit::Groups) => {
                offset.as_integer()
            }
            _ => None,
        }
    }
}

impl FrameBound {
    fn is_preceding(&self) -> bool {
        matches!(self, Self::Preceding(_))
    }

    fn is_following(&self) -> bool {
        matches!(self, Self::Following(_))
    }
}

impl Window {
    /// The reach of each call, unless one of them needs its whole partition.
    pub fn reaches(&self) -> Option<Vec<Reach>> {
        self.calls.iter().map(WindowCall::reach).collect()
    }
}

impl WindowCall {
    /// `None` if the call needs its whole partition.
    pub fn reach(&self) -> Option<Reach> {
        let frame = &self.frame;
        let is_bounded = frame.start != FrameBound::Unbounded && frame.end != FrameBound::Unbounded;
        match &self.kind {
            WindowKind::Ranking(ranking) => {
                Some(Reach { reads_peers: *ranking == Ranking::Rank, ..Reach::rows(0, 0).carried(Side::Before) })
            }
            WindowKind::CappedNumber(_) => Some(Reach::rows(0, 0).carried(Side::Before)),
            WindowKind::Neighbour(distance) => Some(Reach::rows((-distance).max(0), (*distance).max(0))),
            WindowKind::OfPartition | WindowKind::Total(_) => None,
            _ if is_bounded => Some(Reach::within(frame)),
            _ if frame.exclusion.is_some() => None,
            WindowKind::Nth(number) => reach_of_nth(*number, frame),
            WindowKind::Last => reach_of_last(frame),
            WindowKind::Fold(fold) => reach_of_fold(&fold.kind, frame),
            WindowKind::OfFrame => None,
        }
    }

    /// How many rows or groups of peers the call reads past its own, if there is such a number.
    pub fn steps_ahead(&self) -> Option<i64> {
        let reach = self.reach()?;
        if reach.carried_from == Some(Side::After) {
            return None;
        }
        reach.steps(Side::After)
    }
}

/// A row can stand in for those before it only if it lies past the n-th. A reach of n rows sees to that.
fn reach_of_nth(number: i64, frame: &Frame) -> Option<Reach> {
    match (&frame.start, &frame.end) {
        (FrameBound::Following(_), _) | (_, FrameBound::Preceding(_)) => None,
        (FrameBound::Unbounded, _) if number == 1 => Some(Reach::rows(0, 0).carried(Side::Before)),
        (FrameBound::Unbounded, FrameBound::Unbounded) => Some(Reach::rows(number, number).carried(Side::Before)),
        (FrameBound::Unbounded, FrameBound::CurrentRow) => {
            Some(Reach { reads_peers: frame.reads_peers(), ..Reach::rows(number, 0).carried(Side::Before) })
        }
        _ if number == 1 => Some(Reach::within(frame)),
        _ => None,
    }
}

fn reach_of_last(frame: &Frame) -> Option<Reach> {
    match (&frame.start, &frame.end) {
        (FrameBound::Following(_), _) | (_, FrameBound::Preceding(_)) => None,
        (_, FrameBound::Unbounded) => Some(Reach::rows(0, 0).carried(Side::After)),
        _ => Some(Reach::within(frame)),
    }
}

fn reach_of_fold(kind: &FoldKind, frame: &Frame) -> Option<Reach> {
    let (side, offset) = match (&frame.start, &frame.end) {
        (FrameBound::Unbounded, FrameBound::CurrentRow) => (Side::Before, None),
        (FrameBound::Unbounded, FrameBound::Preceding(offset)) => (Side::Before, Some(offset)),
        (FrameBound::CurrentRow, FrameBound::Unbounded) => (Side::After, None),
        (FrameBound::Following(offset), FrameBound::Unbounded) => (Side::After, Some(offset)),
        _ => return None,
    };
    // Floats are added from the first row on, so the sum of the later rows would be rounded differently.
    if *kind == FoldKind::FloatSum && side == Side::After {
        return None;
    }
    // Identical rows differ only in their results. Those must tell which of the rows is the last.
    if frame.unit == FrameUnit::Rows {
        let is_adjacent = offset.is_none_or(|offset| matches!(offset.as_integer(), Some(0 | 1)));
        if !is_adjacent || *kind == FoldKind::IntervalSum {
            return None;
        }
    }
    Some(Reach::within(frame).carried(side))
}
