//! The operator that joins each row to the nearest row of another input, such as a sale to the latest earlier rate.

use super::{Col, NodeId, Order, SortKey};
use crate::sql::sql;

/// Each left row, with the nearest right row that has its keys and meets the bound, or else with NULLs.
#[derive(Clone, Debug, PartialEq)]
pub struct AsOf {
    pub left: NodeId,
    pub right: NodeId,
    /// Each left column with the right column that must equal it.
    pub keys: Vec<(Col, Col)>,
    pub left_time: Col,
    /// How the left time compares with the right time. It is never `Equal`.
    pub order: Order,
    pub right_time: Col,
    /// What decides among the right rows of one time. The image of the whole row decides after these.
    pub ties: Vec<SortKey>,
}

impl AsOf {
    pub fn left_keys(&self) -> Vec<Col> {
        self.keys.iter().map(|(left, _)| *left).collect()
    }

    pub fn right_keys(&self) -> Vec<Col> {
        self.keys.iter().map(|(_, right)| *right).collect()
    }

    /// The order of the right times that has the nearest first.
    pub fn nearest_first(&self) -> SortKey {
        if self.order.is_greater() {
            SortKey { column: self.right_time, operator: sql!(">"), nulls_first: true }
        } else {
            SortKey::ascending(self.right_time)
        }
    }

    pub fn columns_read(&self) -> Vec<Col> {
        let mut read = [self.left_keys(), self.right_keys(), vec![self.left_time, self.right_time]].concat();
        read.extend(self.ties.iter().map(|key| key.column));
        read
    }
}
