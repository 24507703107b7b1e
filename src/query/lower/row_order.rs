//! The order in which PostgreSQL passes rows from one clause to the next.
//!
//! SQL does not promise that order, but users count on it. A plan's rows have none, so the order travels with them
//! as sort keys, which each clause that depends on it adds to its own.
//!
//! In `SELECT array_agg(name) FROM (SELECT * FROM scores ORDER BY points) s`, the subquery passes the key `points` on,
//! and the aggregate becomes `array_agg(name ORDER BY points)`.

use crate::plan::{Col, SortKey};

#[derive(Clone, Default)]
pub struct RowOrder {
    pub keys: Vec<SortKey>,
    /// Whether the order is only what the sort for a window or for `DISTINCT ON` left behind. The next sort undoes
    /// that.
    pub is_incidental: bool,
    /// Whether it is known that no two rows tie.
    pub is_total: bool,
}

impl RowOrder {
    /// The order of rows that this column numbers.
    pub fn by_position(position: Col) -> Self {
        Self { keys: vec![SortKey::ascending(position)], is_incidental: false, is_total: true }
    }

    pub fn columns(&self) -> Vec<Col> {
        columns_of(&self.keys)
    }

    /// Whether the query asks for this order, so that a later sort must keep it among rows that tie.
    pub fn is_asked_for(&self) -> bool {
        !self.is_incidental && !self.keys.is_empty()
    }

    /// Whether rows that tie stay in this order when they are sorted by these columns.
    fn survives(&self, sorted: &[Col]) -> bool {
        let leading = self.leading(sorted).columns();
        !self.is_incidental || sorted.iter().all(|column| leading.contains(column))
    }

    /// The keys that decide among the rows that tie in these columns.
    pub fn ties(&self, sorted: &[Col]) -> Vec<SortKey> {
        if !self.survives(sorted) {
            return Vec::new();
        }
        self.keys.iter().filter(|key| !sorted.contains(&key.column)).cloned().collect()
    }

    /// The order after `ORDER BY`.
    pub fn sorted_by(&self, keys: &[SortKey]) -> Self {
        if keys.is_empty() {
            return self.clone();
        }
        let sorted = columns_of(keys);
        let is_total = self.is_total && self.survives(&sorted);
        Self { keys: [keys, &self.ties(&sorted)].concat(), is_incidental: false, is_total }
    }

    /// The order after a sort that PostgreSQL makes for its own ends.
    pub fn incidentally_sorted_by(&self, keys: &[SortKey]) -> Self {
        Self { is_incidental: !self.is_asked_for(), ..self.sorted_by(keys) }
    }

    /// The part of the order that still holds when only these columns are left.
    pub fn leading(&self, columns: &[Col]) -> Self {
        let keys = self.keys.iter().take_while(|key| columns.contains(&key.column)).cloned().collect();
        Self { keys, is_incidental: self.is_incidental, is_total: false }
    }

    /// The order of a nested loop with these rows on the outside.
    pub fn around(&self, inner: &Self) -> Self {
        Self {
            keys: [&self.keys[..], &inner.keys].concat(),
            is_incidental: !self.is_asked_for() && !inner.is_asked_for(),
            is_total: self.is_total && inner.is_total,
        }
    }
}

pub fn columns_of(keys: &[SortKey]) -> Vec<Col> {
    keys.iter().map(|key| key.column).collect()
}
