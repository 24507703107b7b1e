//! A table that holds an operator's output or a query's result, and the index by which its rows are found.

use super::search::Search;
use crate::plan::properties::width::MOST_STORED_COLUMNS;
use crate::plan::{Col, NodeId, Op, Plan};
use crate::sql::{Class, Fragment, QualifiedName, Sql, sql};

/// The most bytes of a key that is indexed as it is. A B-tree entry holds about 2,700.
const WIDEST_KEY: usize = 2000;

/// An index has at most this many columns.
const MOST_KEY_COLUMNS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct StateTable {
    pub table: QualifiedName,
    /// The plan's columns that the table holds, in the table's order.
    pub columns: Vec<Col>,
    /// The positions of the table's other columns, which hold when their row was last written.
    pub updated_at_columns: Vec<usize>,
    /// The columns by which rows are found. Several rows may have the same key.
    pub key: Vec<Col>,
    /// Whether the operator itself gives at most one row for each key, whatever constraints the sources have.
    pub has_one_row_per_key: bool,
    pub key_index: KeyIndex,
    /// For a dynamic table with expectations: the column that names those which a row violates. The rows that are given
    /// to the table have it, but the table does not.
    pub violated: Option<Col>,
}

/// How the key is indexed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyIndex {
    /// The key is empty, or no row is ever fetched by it.
    None,
    /// By its columns.
    Columns,
    /// By `freshet.key_hash()` of its columns, which fits a B-tree whatever their types and lengths.
    Hash,
}

impl KeyIndex {
    fn choose(plan: &Plan, key: &[Col]) -> Self {
        let width: Option<usize> = key.iter().map(|&column| plan.type_of(column).width).sum();
        match width {
            _ if key.is_empty() => Self::None,
            Some(width) if width <= WIDEST_KEY && key.len() <= MOST_KEY_COLUMNS => Self::Columns,
            _ => Self::Hash,
        }
    }

    /// These words are hashed into the names of stored indexes, and must not change.
    fn stored_word(self) -> &'static str {
        match self {
            Self::None => "None",
            Self::Columns => "Columns",
            Self::Hash => "Hash",
        }
    }
}

/// The key of a stored node's table: its partition, or else an inferred key, or else the whole row.
pub(super) fn state_key(plan: &Plan, id: NodeId) -> Vec<Col> {
    if let Op::Loop(looped) = &plan[id].op {
        return if looped.distinct.is_some() { looped.values.clone() } else { looped.input_columns() };
    }
    match plan[id].op.partition() {
        Some(keys) => keys.to_vec(),
        None => plan.key(id).unwrap_or_else(|| plan[id].columns.clone()),
    }
}

/// The dynamic table.
pub struct TargetTable {
    pub table: QualifiedName,
    /// The positions of the columns that hold when their row was last written. The plan does not have them.
    pub updated_at_columns: Vec<usize>,
    /// Whether `immutable_where` keeps rows in the table that the query no longer has.
    pub has_immutable_rows: bool,
    /// Whether the plan's last output is [`StateTable::violated`].
    pub has_expectations: bool,
}

impl StateTable {
    pub fn new(plan: &Plan, table: QualifiedName, columns: Vec<Col>, key: Vec<Col>) -> Self {
        let key_index = KeyIndex::choose(plan, &key);
        Self {
            table,
            columns,
            updated_at_columns: Vec::new(),
            key,
            has_one_row_per_key: false,
            key_index,
            violated: None,
        }
    }

    /// The table for the rows of a searched node. `None` if no table can hold them.
    pub(super) fn arrangement(plan: &Plan, table: QualifiedName, search: &Search) -> Option<Self> {
        let columns = plan[search.node].columns.clone();
        let has_record = columns.iter().any(|&column| plan.type_of(column).class == Class::Pseudo);
        if has_record || columns.len() > MOST_STORED_COLUMNS {
            return None;
        }
        // A key that begins with the searched columns lets one index serve the search and the deletes.
        let identity = plan.key(search.node).unwrap_or_else(|| columns.clone());
        let mut key = search.columns();
        key.extend(identity.iter().filter(|column| !search.columns().contains(column)));
        if KeyIndex::choose(plan, &key) != KeyIndex::Columns {
            key = identity;
        }
        Some(Self::new(plan, table, columns, key))
    }

    /// The dynamic table, of this many columns, for when it is only read and written as a whole.
    pub fn whole(target: &TargetTable, width: usize) -> Self {
        let mut columns = Col::numbered(width - target.updated_at_columns.len() + usize::from(target.has_expectations));
        let violated = columns.pop_if(|_| target.has_expectations);
        Self {
            table: target.table.clone(),
            columns,
            violated,
            updated_at_columns: target.updated_at_columns.clone(),
            key: Vec::new(),
            has_one_row_per_key: false,
            key_index: KeyIndex::None,
        }
    }

    /// The table as it would be if it held [`Self::violated`] too, as its last column.
    pub fn with_violated(&self) -> Self {
        Self { columns: self.columns.iter().copied().chain(self.violated).collect(), violated: None, ..self.clone() }
    }

    /// Every column of the table, with `None` for each of the `updated_at_columns`.
    pub fn names(&self) -> Vec<Option<Col>> {
        let mut columns = self.columns.iter().copied();
        let width = self.columns.len() + self.updated_at_columns.len();
        (0..width)
            .map(|position| if self.updated_at_columns.contains(&position) { None } else { columns.next() })
            .collect()
    }

    /// Where the column is in the table, counted from 0.
    pub fn position(&self, column: Col) -> Option<usize> {
        self.names().iter().position(|name| *name == Some(column))
    }

    pub fn key_positions(&self) -> Vec<usize> {
        self.key.iter().filter_map(|&key| self.position(key)).collect()
    }

    pub fn needs_key_index(&self) -> bool {
        self.key_index != KeyIndex::None
    }

    /// What the key index is on, such as `Hash [0, 2] None`. This text is hashed into the index's name, so a change to
    /// it would have every key index built again.
    pub fn key_index_signature(&self) -> String {
        let positions = Sql::list(self.key_positions());
        format!("{} [{positions}] None", self.key_index.stored_word())
    }

    /// The table as an item of `FROM`, with the plan's names for its columns.
    pub fn relation(&self, alias: Sql) -> Sql {
        sql!("ONLY {table} AS {alias}{names}", table = self.table, alias, names = self.aliases())
    }

    /// The list of column aliases that gives the table's columns the plan's names.
    pub fn aliases(&self) -> Sql {
        let mut names = Vec::new();
        for (position, column) in self.names().into_iter().enumerate() {
            names.push(match column {
                Some(column) => column.to_sql(),
                None => sql!("stamp{position}", position),
            });
        }
        column_aliases(&names)
    }
}

/// The list to put after a table's alias. SQL does not allow an empty list, so no names give no text.
pub fn column_aliases(names: &[impl Fragment]) -> Sql {
    if names.is_empty() { Sql::default() } else { sql!(" ({list})", list = Sql::list(names)) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::Type;

    #[test]
    fn the_signature_of_a_key_index_keeps_its_stored_words() {
        let mut plan = Plan::default();
        let [id, name, at] = [Type::integer(), Type::text(), Type::timestamptz()].map(|of| plan.column(of));
        let keyed_by =
            |key: &[Col]| StateTable::new(&plan, QualifiedName::internal("s"), vec![id, name, at], key.into());
        assert_eq!(keyed_by(&[at, id]).key_index_signature(), "Columns [2, 0] None");
        assert_eq!(keyed_by(&[name]).key_index_signature(), "Hash [1] None");
    }
}
