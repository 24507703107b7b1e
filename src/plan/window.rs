//! The operators that look at rows in order.

use super::{Aggregate, Col, Expr, Frame, NodeId};
use crate::sql::{Sql, sql};

#[derive(Clone, Debug, PartialEq)]
pub struct SortKey {
    pub column: Col,
    /// The operator that is true of a value and one that comes after it: `<` for an ascending key.
    pub operator: Sql,
    pub nulls_first: bool,
}

impl SortKey {
    pub fn ascending(column: Col) -> Self {
        Self { column, operator: sql!("<"), nulls_first: false }
    }

    /// The key of the opposite order. The key must have a [`Self::direction`].
    pub fn reversed(&self) -> Self {
        let operator = if self.operator.as_str() == "<" { sql!(">") } else { sql!("<") };
        Self { column: self.column, operator, nulls_first: !self.nulls_first }
    }

    /// `ASC` or `DESC`, unless the key sorts by an operator other than `<` and `>`.
    pub fn direction(&self) -> Option<Sql> {
        match self.operator.as_str() {
            "<" => Some(sql!("ASC")),
            ">" => Some(sql!("DESC")),
            _ => None,
        }
    }

    /// The key as `ORDER BY` has it, with the parameter `$1` in place of the column.
    pub fn template(&self) -> Sql {
        let direction = self.direction().unwrap_or_else(|| sql!("USING {operator}", operator = self.operator));
        let end = if self.nulls_first { sql!("FIRST") } else { sql!("LAST") };
        sql!("$1 {direction} NULLS {end}", direction, end)
    }

    pub fn to_sql(&self) -> Sql {
        self.template().fill(|_| self.column.to_sql())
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

    /// The `PARTITION BY` and `ORDER BY` of a window. A `tie_breaker` is sorted by after the window's own keys.
    pub fn to_sql(&self, tie_breaker: Option<Sql>) -> Sql {
        let order: Vec<Sql> = self.order.iter().map(SortKey::to_sql).chain(tie_breaker).collect();
        let mut clauses = Vec::new();
        if !self.partition.is_empty() {
            clauses.push(sql!("PARTITION BY {keys}", keys = Sql::list(&self.partition)));
        }
        if !order.is_empty() {
            clauses.push(sql!("ORDER BY {keys}", keys = Sql::list(&order)));
        }
        Sql::join(clauses, " ")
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

/// What a plan needs to know of a window function.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowKind {
    Ranking(Ranking),
    /// A row number that stops growing at this value. A new first row then renumbers only so many others.
    CappedNumber(i64),
    /// `lead` of so many rows. For `lag` the number is negative.
    Neighbour(i64),
    /// `nth_value`, or for 1, `first_value`.
    Nth(i64),
    /// `last_value`.
    Last,
    Fold(Fold),
    /// An aggregate of the whole partition, in any order. A rewrite turns it into a group.
    Total(Box<Aggregate>),
    /// Any other function that reads only its frame.
    OfFrame,
    /// A function that may read any row, such as `ntile`.
    OfPartition,
}

/// An aggregate that can go on from its own result for some of the rows: `sum(a, b, c)` is `sum(sum(a, b), c)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    pub kind: FoldKind,
    /// Whether the call's last argument is the condition of a `FILTER`.
    pub is_filtered: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FoldKind {
    Count,
    /// A sum of integers, `numeric` or `money`.
    Sum,
    FloatSum,
    IntervalSum,
    /// An aggregate of this name, such as `max`, to which it makes no difference if a value comes twice in a row.
    Choice(Sql),
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    pub column: Col,
    /// The part of the call that comes before `OVER`.
    pub call: Expr,
    pub frame: Frame,
    pub kind: WindowKind,
    /// Whether the result can depend on the order of rows that tie in the window.
    pub follows_order: bool,
}

impl WindowCall {
    /// A call such as `row_number()`, whose result goes into this column.
    pub fn ranking(column: Col, ranking: Ranking) -> Self {
        Self {
            column,
            call: Expr::constant(ranking.call()),
            frame: Frame::default(),
            kind: WindowKind::Ranking(ranking),
            follows_order: ranking == Ranking::RowNumber,
        }
    }

    pub fn as_ranking(&self) -> Option<Ranking> {
        match self.kind {
            WindowKind::Ranking(ranking) => Some(ranking),
            _ => None,
        }
    }

    /// Whether the result is the row's position in its partition.
    pub fn numbers_rows(&self) -> bool {
        matches!(self.kind, WindowKind::Ranking(Ranking::RowNumber) | WindowKind::CappedNumber(_))
    }
}

/// Adds the results of the functions that share a partition and an order.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub input: NodeId,
    pub over: Over,
    /// The order of the rows that tie in `over`. They are still peers to a ranking and to a frame.
    pub ties: Vec<SortKey>,
    pub calls: Vec<WindowCall>,
}

impl Window {
    pub fn expressions(&self) -> Vec<&Expr> {
        self.calls.iter().flat_map(|function| function.frame.offsets().chain([&function.call])).collect()
    }
}

/// The rows of each partition whose ranking is at most `count`.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    pub input: NodeId,
    pub over: Over,
    pub ranking: Ranking,
    pub count: i64,
}
