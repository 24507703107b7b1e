//! Lowers `DISTINCT` to a group without aggregates, and `DISTINCT ON` to the first row of each partition.

use super::lowering::Lowering;
use super::row_order::RowOrder;
use crate::plan::{Col, NodeId, Op, Ranking, TopK};
use crate::query::syntax::{Distinct, IfSupported, Query};

impl Lowering {
    /// `columns` are those of the select list.
    pub fn distinct(
        &mut self,
        mut input: NodeId,
        query: &Query,
        distinct: &Distinct,
        columns: &[Col],
    ) -> IfSupported<NodeId> {
        match distinct {
            Distinct::Rows => {
                self.scope().order = self.scope().order.leading(columns);
                Ok(self.plan.add(Op::Group { input, keys: Vec::new(), aggregates: Vec::new() }.with_keys(columns)))
            }
            Distinct::On(keys) => {
                let mut over = self.over(&mut input, query, keys, &query.order)?;
                let ties = self.scope().order.ties(&over.columns());
                over.order.extend(ties);
                let keys = self.sort_keys(&mut input, query, keys)?;
                self.scope().order = RowOrder { keys, is_incidental: true, is_total: true };
                Ok(self.plan.add(Op::TopK(TopK { input, over, ranking: Ranking::RowNumber, count: 1 })))
            }
        }
    }
}
