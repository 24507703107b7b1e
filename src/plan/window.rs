//! The operators that look at rows in order.

use super::{Col, Expr, NodeId, Plan};
use crate::sql::{Class, Sql, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub column: Col,
    /// True of a value and one that comes after it.
    pub operator: Sql,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(column: Col) -> Self {
        Self { column, operator: sql!("<"), nulls_first: false }
    }

    /// `ASC` or `DESC`, unless it sorts by an operator of some other order.
    fn direction(&self) -> Option<Sql> {
        match self.operator.as_str() {
            "<" => Some(sql!("ASC")),
            ">" => Some(sql!("DESC")),
            _ => None,
        }
    }

    /// As `ORDER BY` has it, around the parameter `$1`.
    pub fn template(&self) -> Sql {
        let direction = self.direction().unwrap_or_else(|| sql!("USING {operator}", operator = self.operator));
        sql!("$1 {direction} NULLS {end}", direction, end = if self.nulls_first { sql!("FIRST") } else { sql!("LAST") })
    }

    pub fn to_sql(&self) -> Sql {
        self.template().fill(|_| sql!("{column}", column = self.column))
    }
}

/// How rows are divided and ordered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Over {
    pub partition: Vec<Col>,
    pub order: Vec<SortKey>,
}

impl Over {
    pub fn columns(&self) -> Vec<Col> {
        self.partition.iter().copied().chain(self.order.iter().map(|key| key.column)).collect()
    }

    /// The clauses of a window, with one more sort key if there is a `last`.
    pub fn to_sql(&self, last: Option<Sql>) -> Sql {
        let order: Vec<Sql> = self.order.iter().map(SortKey::to_sql).chain(last).collect();
        let partition =
            (!self.partition.is_empty()).then(|| sql!("PARTITION BY {keys}", keys = Sql::list(&self.partition)));
        Sql::join(
            partition.into_iter().chain((!order.is_empty()).then(|| sql!("ORDER BY {keys}", keys = Sql::list(&order)))),
            " ",
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

impl Ranking {
    pub fn call(self) -> Sql {
        match self {
            Self::RowNumber => sql!("row_number()"),
            Self::Rank => sql!("rank()"),
            Self::DenseRank => sql!("dense_rank()"),
        }
    }
}

/// Which other rows a window function's result depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// Those before it.
    Ranking(Ranking),
    /// Those up to this far from it, as for `lead` and `lag`.
    Neighbours(i64),
    Partition,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    pub column: Col,
    /// All that comes before `OVER`.
    pub call: Expr,
    pub reach: Reach,
}

/// Adds the results of the functions that share one window.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub input: NodeId,
    pub over: Over,
    /// The order of the rows that tie in `over`. They are still peers to a ranking and to a frame.
    pub ties: Vec<SortKey>,
    pub frame: Expr,
    pub calls: Vec<WindowCall>,
}

/// The rows of each partition whose ranking is at most `count`.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    pub input: NodeId,
    pub over: Over,
    pub ranking: Ranking,
    pub count: i64,
}

impl Plan {
    /// How far the window's functions reach and the column to find such neighbours by, if an index can.
    pub fn neighbours(&self, window: &Window) -> Option<(i64, Col)> {
        let first = window.over.order.first().filter(|key| key.direction().is_some())?;
        let of = self.type_of(first.column);
        let distance = |call: &WindowCall| if let Reach::Neighbours(rows) = call.reach { Some(rows) } else { None };
        let reach = window.calls.iter().map(distance).collect::<Option<Vec<_>>>()?.into_iter().max()?;
        (of.width.is_some_and(|bytes| bytes <= 2000) || of.class == Class::Numeric).then_some((reach, first.column))
    }

    /// Whether neighbours are found by a column that may be NULL. The plan's text tells, so that the stored rows
    /// are rebuilt if the answer changes.
    pub fn has_null_neighbours(&self, window: &Window) -> bool {
        self.neighbours(window).is_some_and(|(_, column)| !self.is_never_null(window.input, column))
    }
}
