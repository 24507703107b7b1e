//! Chooses the index that a state table needs for a lookup by an operator above it.

use super::lookups::Lookup;
use crate::plan::{Col, Expr, Plan};
use crate::sql::{Sql, sql};

/// So many columns of so many bytes each always fit an entry of a B-tree.
const MOST_COLUMNS: usize = 4;
const WIDEST_COLUMN: usize = 500;

#[derive(Clone, Debug)]
pub struct SearchIndex {
    pub key: SearchKey,
    /// The index is not needed if another index starts with one of these columns.
    pub searched_columns: Vec<Col>,
}

#[derive(Clone, Debug)]
pub enum SearchKey {
    BTree(Vec<Col>),
    /// A hash index, for a column whose values may be too long for a B-tree.
    Hash(Col),
    /// A B-tree on an expression, for a lookup that has no plain column.
    Expression(Expr),
}

impl SearchIndex {
    pub(super) fn choose(plan: &Plan, lookup: &Lookup) -> Self {
        let searched_columns = lookup.columns();
        let is_narrow = |column: &Col| plan.type_of(*column).width.is_some_and(|bytes| bytes <= WIDEST_COLUMN);
        let narrow: Vec<Col> = searched_columns.iter().copied().filter(is_narrow).take(MOST_COLUMNS).collect();
        let key = if !narrow.is_empty() {
            SearchKey::BTree(narrow)
        } else if let Some(&column) = searched_columns.first() {
            SearchKey::Hash(column)
        } else {
            SearchKey::Expression(lookup.values[0].clone())
        };
        Self { key, searched_columns }
    }
}

impl SearchKey {
    /// What follows the table in `CREATE INDEX`. This text is also hashed into the index's name.
    pub fn to_sql(&self) -> Sql {
        match self {
            Self::BTree(columns) => sql!("({columns})", columns = Sql::list(columns)),
            Self::Hash(column) => sql!("USING hash ({column})", column),
            Self::Expression(value) => sql!("(({value}))", value),
        }
    }
}
