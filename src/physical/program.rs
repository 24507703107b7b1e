//! A plan together with the tables that hold its state.

use crate::plan::{Col, NodeId, Op, Plan};
use crate::sql::{Fragment, QualifiedName, Sql, sql};
use std::collections::BTreeMap;

/// A B-tree entry holds about 2,700 bytes, and 32 columns.
const WIDEST_KEY: usize = 2000;
const MOST_KEY_COLUMNS: usize = 32;

#[derive(Clone, Debug)]
pub struct Program {
    pub plan: Plan,
    /// One for each stored operator. The root's may be the dynamic table itself.
    pub stores: BTreeMap<NodeId, StateTable>,
    /// The dynamic table, where it cannot be the root's own store.
    pub result: Option<StateTable>,
}

/// The dynamic table.
pub struct TargetTable {
    pub table: QualifiedName,
    pub updated_at_columns: Vec<usize>,
    /// Whether some of its rows are kept though the query no longer has them.
    pub has_immutable_rows: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StateTable {
    pub table: QualifiedName,
    /// In the order of the table's.
    pub columns: Vec<Col>,
    /// The positions of the table's other columns, which hold when their row was last written.
    pub updated_at_columns: Vec<usize>,
    /// The columns by which rows are found.
    pub key: Vec<Col>,
    pub locator: KeyIndex,
    /// A column that the index has after the key, to find a row's neighbours by.
    pub ordered_by: Option<Col>,
}

/// The index by which a store's rows are found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyIndex {
    /// The key is empty, so the table is small and scanned.
    None,
    Columns,
    /// On `freshet.key_hash()` of the key, which fits a B-tree whatever its types and lengths.
    Hash,
}

impl StateTable {
    fn new(plan: &Plan, table: QualifiedName, columns: Vec<Col>, key: Vec<Col>) -> Self {
        let width: Option<usize> = key.iter().map(|&column| plan.type_of(column).width).sum();
        let locator = match width {
            _ if key.is_empty() => KeyIndex::None,
            Some(width) if width <= WIDEST_KEY && key.len() <= MOST_KEY_COLUMNS => KeyIndex::Columns,
            _ => KeyIndex::Hash,
        };
        Self { table, columns, updated_at_columns: Vec::new(), key, locator, ordered_by: None }
    }

    /// Where the key's columns are in the table.
    pub fn key_positions(&self) -> Vec<usize> {
        self.key.iter().filter_map(|&key| self.position(key)).collect()
    }

    pub fn position(&self, column: Col) -> Option<usize> {
        self.names().iter().position(|it| *it == Some(column))
    }

    /// As an item of `FROM`.
    pub fn relation(&self, alias: Sql) -> Sql {
        sql!("ONLY {table} AS {alias}{names}", table = Sql::table(&self.table), alias, names = self.aliases())
    }

    /// Every column of the table, with `None` for a stamp.
    pub fn names(&self) -> Vec<Option<Col>> {
        let mut columns = self.columns.iter().copied();
        (0..self.columns.len() + self.updated_at_columns.len())
            .map(|it| if self.updated_at_columns.contains(&it) { None } else { columns.next() })
            .collect()
    }

    pub fn aliases(&self) -> Sql {
        let name = |(position, column): (usize, Option<Col>)| {
            column.map_or(sql!("stamp{position}", position), |it| sql!("{it}", it))
        };
        aliases(&self.names().into_iter().enumerate().map(name).collect::<Vec<_>>())
    }

    /// A table of this many columns that is only ever written whole.
    pub fn whole(target: &TargetTable, width: usize) -> Self {
        let columns = Col::numbered(width - target.updated_at_columns.len());
        Self {
            table: target.table.clone(),
            columns,
            updated_at_columns: target.updated_at_columns.clone(),
            key: Vec::new(),
            locator: KeyIndex::None,
            ordered_by: None,
        }
    }
}

/// A list of column aliases, which SQL does not allow to be empty.
pub fn aliases(columns: &[impl Fragment]) -> Sql {
    if columns.is_empty() { Sql::default() } else { sql!(" ({list})", list = Sql::list(columns)) }
}

impl Program {
    /// `side_table` names the table of a stored node other than the result.
    pub fn new(plan: Plan, target: &TargetTable, side_table: impl Fn(NodeId) -> QualifiedName) -> Self {
        let key = |id: NodeId| match plan[id].op.partition() {
            Some(keys) => keys.to_vec(),
            None => plan.key(id).unwrap_or_else(|| plan[id].columns.clone()),
        };
        let stored = plan.below(plan.root).into_iter().filter(|&id| plan[id].op.is_stored());
        let mut stores: BTreeMap<NodeId, StateTable> = stored
            .map(|id| (id, StateTable::new(&plan, side_table(id), plan.available(&plan[id].op), key(id))))
            .collect();
        for (&id, store) in &mut stores {
            if let Op::Window(window) = &plan[id].op
                && let Some((_, column)) = plan.neighbours(window)
            {
                store.ordered_by = Some(column);
                store.locator = if store.key.is_empty() { KeyIndex::None } else { KeyIndex::Hash };
            }
        }
        let result = match stores.get_mut(&plan.root) {
            Some(store) if store.columns.len() == plan.outputs.len() && !target.has_immutable_rows => {
                (store.table, store.columns, store.updated_at_columns) =
                    (target.table.clone(), plan.outputs.clone(), target.updated_at_columns.clone());
                None
            }
            _ => {
                let key = plan.key(plan.root).unwrap_or_else(|| plan.outputs.clone());
                Some(StateTable {
                    updated_at_columns: target.updated_at_columns.clone(),
                    ..StateTable::new(&plan, target.table.clone(), plan.outputs.clone(), key)
                })
            }
        };
        Self { plan, stores, result }
    }

    /// The dynamic table itself.
    pub fn table(&self) -> &StateTable {
        self.result.as_ref().unwrap_or_else(|| &self.stores[&self.plan.root])
    }

    /// The side tables and the dynamic table.
    pub fn state_tables(&self) -> impl Iterator<Item = &StateTable> {
        self.stores.values().chain(&self.result)
    }

    /// The plan as text, which is part of the table's fingerprint.
    pub fn printed(&self) -> String {
        self.plan.to_string()
    }

    pub fn side_tables(&self) -> impl Iterator<Item = (NodeId, &StateTable)> {
        self.stores.iter().map(|(&id, store)| (id, store)).filter(|(_, store)| store.table != self.table().table)
    }
}
