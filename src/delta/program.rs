//! A plan together with the tables that hold its state.

use crate::base::sql::{QualifiedName, Sql, sql};
use crate::plan::{Col, NodeId, Op, Plan};
use std::collections::BTreeMap;

/// A B-tree entry holds about 2,700 bytes, and 32 columns.
const WIDEST_KEY: usize = 2000;
const MOST_KEY_COLUMNS: usize = 32;

#[derive(Clone, Debug)]
pub struct Program {
    pub plan: Plan,
    /// One for each stored operator. The root's may be the dynamic table itself.
    pub stores: BTreeMap<NodeId, Store>,
    /// The dynamic table, where it cannot be the root's own store.
    pub result: Option<Store>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    pub table: QualifiedName,
    /// In the order of the table's.
    pub columns: Vec<Col>,
    /// The columns by which rows are found.
    pub key: Vec<Col>,
    pub locator: Locator,
    /// A column that the index has after the key, to find a row's neighbours by.
    pub ordered_by: Option<Col>,
}

/// The index by which a store's rows are found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Locator {
    /// The key is empty, so the table is small and scanned.
    None,
    Columns,
    /// On `freshet.key_hash()` of the key, which fits a B-tree whatever its types and lengths.
    Hash,
}

impl Store {
    fn new(plan: &Plan, table: QualifiedName, columns: Vec<Col>, key: Vec<Col>) -> Self {
        let width: Option<usize> = key.iter().map(|&column| plan.type_of(column).width).sum();
        let locator = match width {
            _ if key.is_empty() => Locator::None,
            Some(width) if width <= WIDEST_KEY && key.len() <= MOST_KEY_COLUMNS => Locator::Columns,
            _ => Locator::Hash,
        };
        Self { table, columns, key, locator, ordered_by: None }
    }

    /// Where the key's columns are in the table.
    pub fn key_positions(&self) -> Vec<usize> {
        self.key.iter().filter_map(|&key| self.position(key)).collect()
    }

    pub fn position(&self, column: Col) -> Option<usize> {
        self.columns.iter().position(|it| *it == column)
    }

    /// As an item of `FROM`.
    pub fn relation(&self, alias: Sql) -> Sql {
        sql!("ONLY {table} AS {alias}{names}", table = self.table, alias, names = aliases(&self.columns))
    }
}

/// A list of column aliases, which SQL does not allow to be empty.
pub fn aliases(columns: &[Col]) -> Sql {
    if columns.is_empty() { Sql::default() } else { sql!(" ({list})", list = Sql::list(columns)) }
}

impl Program {
    /// `side_table` names the table of a stored node other than the result.
    pub fn new(plan: Plan, table: QualifiedName, side_table: impl Fn(NodeId) -> QualifiedName) -> Self {
        let key = |id: NodeId| match plan[id].op.partition() {
            Some(keys) => keys.to_vec(),
            None => plan.key(id).unwrap_or_else(|| plan[id].columns.clone()),
        };
        let stored = plan.below(plan.root).into_iter().filter(|&id| plan[id].op.is_stored());
        let mut stores: BTreeMap<NodeId, Store> =
            stored.map(|id| (id, Store::new(&plan, side_table(id), plan.available(&plan[id].op), key(id)))).collect();
        for (&id, store) in &mut stores {
            if let Op::Window(window) = &plan[id].op
                && let Some((_, column)) = plan.neighbours(window)
            {
                store.ordered_by = Some(column);
                store.locator = if store.key.is_empty() { Locator::None } else { Locator::Hash };
            }
        }
        let result = match stores.get_mut(&plan.root) {
            Some(store) if store.columns.len() == plan.outputs.len() => {
                (store.table, store.columns) = (table, plan.outputs.clone());
                None
            }
            _ => {
                let key = plan.key(plan.root).unwrap_or_else(|| plan.outputs.clone());
                Some(Store::new(&plan, table, plan.outputs.clone(), key))
            }
        };
        Self { plan, stores, result }
    }

    /// The dynamic table itself.
    pub fn table(&self) -> &Store {
        self.result.as_ref().unwrap_or_else(|| &self.stores[&self.plan.root])
    }

    pub fn side_tables(&self) -> impl Iterator<Item = (NodeId, &Store)> {
        self.stores.iter().map(|(&id, store)| (id, store)).filter(|(_, store)| store.table != self.table().table)
    }
}
