//! Lowers `LIMIT` and `OFFSET`.
//!
//! A constant limit is a top-k, which stores only the first rows. Anything else is a filter on the position of each
//! row. So `LIMIT 10 OFFSET 5` is the top 15, and then those of them whose `row_number()` is over 5. That
//! number stops growing at 6, so a new row renumbers at most five others.

use super::lowering::{Lowering, Ties};
use crate::plan::{Expr, NodeId, Op, Over, Ranking, SortKey, TopK, Window, WindowCall, WindowKind};
use crate::query::syntax::{IfSupported, Limit};
use crate::sql::{Sql, Type, sql};

/// A condition in which `$1` is the row's position by this ranking, `$2` is the limit, and `$3` is the offset.
///
/// Each condition begins with a subquery that is true, but raises PostgreSQL's own error for a negative value.
struct PositionTest {
    ranking: Ranking,
    condition: Sql,
}

impl PositionTest {
    fn within_limit(ranking: Ranking) -> Self {
        let condition =
            sql!("(((SELECT true LIMIT $2) IS NOT FALSE AND $1 <= $2 + coalesce($3, 0) AND $2 > 0) IS NOT FALSE)");
        Self { ranking, condition }
    }

    fn past_offset() -> Self {
        let condition = sql!("((SELECT true OFFSET $3) IS NOT FALSE AND $1 > coalesce($3, 0))");
        Self { ranking: Ranking::RowNumber, condition }
    }
}

impl Lowering {
    /// `ties` is the order of the rows that tie in `order`.
    pub fn limit(
        &mut self,
        mut node: NodeId,
        order: Vec<SortKey>,
        mut ties: Vec<SortKey>,
        limit: &Limit,
    ) -> IfSupported<NodeId> {
        let mut over = Over { partition: Vec::new(), order };
        if !limit.with_ties {
            over.order.append(&mut ties);
        }
        let ranking = if limit.with_ties { Ranking::Rank } else { Ranking::RowNumber };
        let count = match &limit.count {
            Some(count) => Some(self.expr(&mut node, count)?),
            None => None,
        };
        let offset = match &limit.offset {
            Some(offset) => self.expr(&mut node, offset)?,
            None => Expr::integer(0),
        };

        let mut tests = Vec::new();
        let mut cap = offset.as_integer().map(|offset| offset.saturating_add(1));
        if let Some(count) = &count {
            match (count.as_integer(), offset.as_integer()) {
                (Some(0), _) => return Ok(self.plan.filter(node, vec![Expr::boolean(false)])),
                // Two operators would each break the ties in their own way.
                (Some(count), Some(offset)) if offset == 0 || self.ties == Ties::Broken => {
                    let top = TopK { input: node, over: over.clone(), ranking, count: count.saturating_add(offset) };
                    node = self.plan.add(Op::TopK(top));
                }
                _ => {
                    tests.push(PositionTest::within_limit(ranking));
                    cap = None;
                }
            }
        }
        if offset.as_integer() != Some(0) {
            tests.push(PositionTest::past_offset());
        }
        if tests.is_empty() {
            return Ok(node);
        }

        // Without a limit no condition has `$2`, so any value can stand there.
        let count = count.unwrap_or_else(|| offset.clone());
        let mut calls = Vec::new();
        let mut conditions = Vec::new();
        for test in tests {
            let position = self.plan.column(Type::bigint());
            let mut call = WindowCall::ranking(position, test.ranking);
            if let Some(cap) = cap {
                call.kind = WindowKind::CappedNumber(cap);
            }
            calls.push(call);
            conditions.push(Expr::new(test.condition, [position.into(), count.clone(), offset.clone()]));
        }
        let numbered = self.plan.add(Op::Window(Window { input: node, over, ties, calls }));
        Ok(self.plan.filter(numbered, conditions))
    }
}
