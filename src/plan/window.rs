//! The operators that look at rows in order.

use super::{Col, Expr, NodeId};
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

/// Which other rows a window function's result depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    /// The rows before its own.
    Ranking(Ranking),
    /// The rows up to this far from its own, as for `lead` and `lag`.
    Neighbours(i64),
    /// Any row of its partition.
    Partition,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    pub column: Col,
    /// The part of the call that comes before `OVER`.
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
    /// The frame clause with a space before it, or empty SQL.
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
