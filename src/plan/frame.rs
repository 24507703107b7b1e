//! The frame of a window function, such as `ROWS BETWEEN 6 PRECEDING AND CURRENT ROW`.

use super::Expr;
use crate::sql::{Sql, sql};

/// `T` is the type of the offsets, which read no column.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame<T = Expr> {
    pub unit: FrameUnit,
    pub start: FrameBound<T>,
    pub end: FrameBound<T>,
    pub exclusion: Option<Exclusion>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameUnit {
    Rows,
    Groups,
    Range,
    /// A range whose offsets are intervals.
    TimeRange,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FrameBound<T = Expr> {
    /// The partition's first row for a start, and its last row for an end.
    Unbounded,
    Preceding(T),
    CurrentRow,
    Following(T),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exclusion {
    CurrentRow,
    Group,
    Ties,
}

/// The frame of a window that names none.
impl<T> Default for Frame<T> {
    fn default() -> Self {
        Self::between(FrameUnit::Range, FrameBound::Unbounded, FrameBound::CurrentRow)
    }
}

impl<T> Frame<T> {
    pub fn between(unit: FrameUnit, start: FrameBound<T>, end: FrameBound<T>) -> Self {
        Self { unit, start, end, exclusion: None }
    }

    pub fn offsets(&self) -> impl Iterator<Item = &T> {
        [&self.start, &self.end].into_iter().filter_map(|bound| match bound {
            FrameBound::Preceding(offset) | FrameBound::Following(offset) => Some(offset),
            FrameBound::Unbounded | FrameBound::CurrentRow => None,
        })
    }

    /// The same frame, with its offsets in another form.
    pub fn try_map<U, E>(&self, mut convert: impl FnMut(&T) -> Result<U, E>) -> Result<Frame<U>, E> {
        let mut converted = |bound: &FrameBound<T>| -> Result<FrameBound<U>, E> {
            Ok(match bound {
                FrameBound::Unbounded => FrameBound::Unbounded,
                FrameBound::Preceding(offset) => FrameBound::Preceding(convert(offset)?),
                FrameBound::CurrentRow => FrameBound::CurrentRow,
                FrameBound::Following(offset) => FrameBound::Following(convert(offset)?),
            })
        };
        let start = converted(&self.start)?;
        let end = converted(&self.end)?;
        Ok(Frame { unit: self.unit, start, end, exclusion: self.exclusion })
    }

    pub fn is_whole_partition(&self) -> bool {
        matches!((&self.start, &self.end, self.exclusion), (FrameBound::Unbounded, FrameBound::Unbounded, None))
    }

    /// Whether the frame depends on which rows are peers.
    pub fn reads_peers(&self) -> bool {
        self.unit != FrameUnit::Rows || matches!(self.exclusion, Some(Exclusion::Group | Exclusion::Ties))
    }
}

impl Frame {
    /// The clause with a space before it. The default frame needs none.
    pub fn to_sql(&self) -> Sql {
        if *self == Self::default() {
            return Sql::default();
        }
        let unit = match self.unit {
            FrameUnit::Rows => sql!("ROWS"),
            FrameUnit::Groups => sql!("GROUPS"),
            FrameUnit::Range | FrameUnit::TimeRange => sql!("RANGE"),
        };
        let exclusion = match self.exclusion {
            None => Sql::default(),
            Some(Exclusion::CurrentRow) => sql!(" EXCLUDE CURRENT ROW"),
            Some(Exclusion::Group) => sql!(" EXCLUDE GROUP"),
            Some(Exclusion::Ties) => sql!(" EXCLUDE TIES"),
        };
        let start = self.start.to_sql(sql!("UNBOUNDED PRECEDING"));
        let end = self.end.to_sql(sql!("UNBOUNDED FOLLOWING"));
        sql!(" {unit} BETWEEN {start} AND {end}{exclusion}", unit, start, end, exclusion)
    }
}

impl FrameBound {
    fn to_sql(&self, unbounded: Sql) -> Sql {
        match self {
            Self::Unbounded => unbounded,
            Self::Preceding(offset) => sql!("{offset} PRECEDING", offset),
            Self::CurrentRow => sql!("CURRENT ROW"),
            Self::Following(offset) => sql!("{offset} FOLLOWING", offset),
        }
    }
}
