//! How a rule looks for unchanged rows of a node.
//!
//! A rule only says what it looks for: "the rows that have these values, in this order". Whether an index of the
//! user's, an index of freshet's or an arrangement serves that is settled when a refresh first makes the search.

use super::period::Period;
use crate::plan::{Col, NodeId, SortKey};
use crate::sql::Sql;

/// An index has at most this many columns.
const MOST_INDEX_COLUMNS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub node: NodeId,
    /// The node's columns whose values are given.
    pub equal: Vec<Col>,
    pub within: Within,
}

/// Which of the rows that have the given values a search wants.
#[derive(Clone, Debug, PartialEq)]
pub enum Within {
    All,
    /// The rows between two bounds.
    Range(Col),
    /// The first few rows in this order or in its exact reverse, from the start or from some value on.
    First(Vec<SortKey>),
    /// The rows whose period meets a given one.
    Overlap(Period),
}

impl Search {
    /// A search for all the rows that have some values.
    pub fn by(node: NodeId, equal: &[Col]) -> Self {
        Self { node, equal: equal.to_vec(), within: Within::All }
    }

    /// Whether the search reads all the node's rows, so that no index could help it.
    pub fn reads_everything(&self) -> bool {
        self.index_keys().is_empty()
    }

    pub fn columns(&self) -> Vec<Col> {
        self.index_keys().iter().map(|key| key.column).collect()
    }

    /// The same search in a node that has the columns under other numbers.
    pub(super) fn moved(&self, node: NodeId, number: impl Fn(Col) -> Col) -> Self {
        let within = match &self.within {
            Within::All => Within::All,
            Within::Range(column) => Within::Range(number(*column)),
            Within::Overlap(period) => Within::Overlap(period.moved(&number)),
            Within::First(keys) => {
                Within::First(keys.iter().map(|key| SortKey { column: number(key.column), ..key.clone() }).collect())
            }
        };
        Self { node, equal: self.equal.iter().map(|&column| number(column)).collect(), within }
    }

    /// The order that an index must have after the given columns. A B-tree can be read backward, so the first key
    /// always ascends. Then `min` and `max` share an index.
    pub fn order(&self) -> Vec<SortKey> {
        let mut keys = match &self.within {
            Within::All => Vec::new(),
            Within::Range(column) => vec![SortKey::ascending(*column)],
            Within::Overlap(period) => vec![SortKey::ascending(period.start), SortKey::ascending(period.end)],
            Within::First(keys) => keys.iter().take_while(|key| key.direction().is_some()).cloned().collect(),
        };
        keys.retain(|key| !self.equal.contains(&key.column));
        if keys.first().is_some_and(is_descending) {
            keys = keys.iter().map(SortKey::reversed).collect();
        }
        keys
    }

    /// Whether the index is read backward to give the rows in this order.
    pub fn is_backward(&self, order: &[SortKey]) -> bool {
        order.iter().find(|key| !self.equal.contains(&key.column)).is_some_and(is_descending)
    }

    /// The keys of the B-tree that serves the search.
    pub fn index_keys(&self) -> Vec<SortKey> {
        let mut keys: Vec<SortKey> = Vec::new();
        for key in self.equal.iter().copied().map(SortKey::ascending).chain(self.order()) {
            if keys.len() < MOST_INDEX_COLUMNS && keys.iter().all(|known| known.column != key.column) {
                keys.push(key);
            }
        }
        keys
    }

    /// The search in the words of `freshet.explain`, such as `#2 by (c1) in order of (c4)`.
    pub fn describe(&self) -> String {
        let mut text = format!("#{}", self.node);
        if !self.equal.is_empty() {
            text += &format!(" by ({})", Sql::list(&self.equal));
        }
        match &self.within {
            Within::All => {}
            Within::Range(column) => text += &format!(" within a range of {column}"),
            Within::Overlap(period) => text += &format!(" for a period from {} to {}", period.start, period.end),
            Within::First(keys) => text += &format!(" in order of ({})", Sql::list(keys.iter().map(|key| key.column))),
        }
        text
    }
}

fn is_descending(key: &SortKey) -> bool {
    key.operator.as_str() == ">"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_and_its_reverse_share_an_index() {
        let [shop, price, id] = Col::numbered(3)[..] else { unreachable!() };
        let order = vec![SortKey::ascending(price), SortKey::ascending(id).reversed()];
        let index_for = |order: Vec<SortKey>| {
            let search = Search { node: 0, equal: vec![shop], within: Within::First(order) };
            Sql::list(search.index_keys().iter().map(SortKey::to_sql)).to_string()
        };
        let expected = "c1 ASC NULLS LAST, c2 ASC NULLS LAST, c3 DESC NULLS FIRST";
        assert_eq!(index_for(order.iter().map(SortKey::reversed).collect()), expected);
        assert_eq!(index_for(order), expected);
    }
}
