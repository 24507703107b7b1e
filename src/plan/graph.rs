//! A plan: a graph of operators, and the types of their columns.
//!
//! Nodes are only ever appended. To change a node, a builder or a rewrite adds a changed copy and leaves the old one
//! behind. So only the nodes that the root depends on belong to the query.

use super::{Col, JoinKind, NodeId, Op, Source, TopK};
use crate::sql::Type;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(super) nodes: Vec<Node>,
    /// The type of each column, in the order of their numbers.
    types: Vec<Type>,
    /// The nodes with several readers. A rewrite must not copy such a node for one of its readers.
    pub(super) shared: BTreeSet<NodeId>,
    pub root: NodeId,
    /// The root's columns, in the order of the query's select list.
    pub outputs: Vec<Col>,
    /// The scanned columns that are taken to hold NULLs, whatever their sources declare now, by names such as `c3`.
    pub nullable: Vec<String>,
    /// The aggregates over whole partitions, which are computed by a group and joined back to their rows.
    pub window_totals: BTreeSet<Col>,
    pub user_names: UserNames,
}

/// What a query calls the columns of its plan. These names mean nothing to a refresh.
#[derive(Clone, Debug, Default)]
pub struct UserNames {
    /// For a scanned column, the alias of its table.
    pub tables: BTreeMap<Col, String>,
    /// A column's name in the innermost select list that has it.
    pub columns: BTreeMap<Col, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    /// The columns that the node's readers see: some or all of those that the operator has.
    pub columns: Vec<Col>,
}

impl Plan {
    /// A new column of this type.
    pub fn column(&mut self, of: Type) -> Col {
        self.types.push(of);
        Col(self.types.len())
    }

    pub fn type_of(&self, column: Col) -> &Type {
        &self.types[column.0 - 1]
    }

    /// How many nodes have been added.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn is_shared(&self, id: NodeId) -> bool {
        self.shared.contains(&id)
    }

    /// Every column that the operator has.
    pub fn available(&self, op: &Op) -> Vec<Col> {
        let columns_of = |input: NodeId| self[input].columns.iter().copied();
        match op {
            Op::Unit => Vec::new(),
            Op::Scan { names, .. } => names.iter().map(|(column, _)| *column).collect(),
            Op::Filter { input, .. } | Op::Arrange { input } | Op::TopK(TopK { input, .. }) => {
                columns_of(*input).collect()
            }
            Op::Window(window) => columns_of(window.input).chain(window.calls.iter().map(|call| call.column)).collect(),
            Op::Map { input, computed } => {
                let added: Vec<Col> = computed.iter().map(|(column, _)| *column).collect();
                let passed_on = columns_of(*input).filter(|column| !added.contains(column));
                passed_on.chain(added.iter().copied()).collect()
            }
            Op::Expand { input, added, .. } => columns_of(*input).chain(added.iter().copied()).collect(),
            Op::Join(join) => match join.kind {
                JoinKind::Inner | JoinKind::Left => columns_of(join.left).chain(columns_of(join.right)).collect(),
                JoinKind::Semi | JoinKind::Anti => columns_of(join.left).collect(),
                JoinKind::Mark(mark) => columns_of(join.left).chain([mark]).collect(),
            },
            Op::AsOf(as_of) => columns_of(as_of.left).chain(columns_of(as_of.right)).collect(),
            Op::Loop(looped) => looped.columns(),
            Op::Feedback { columns, .. } => columns.clone(),
            Op::Union { inputs } => {
                let Some(&first) = inputs.first() else { return Vec::new() };
                let is_in_all = |column: &Col| inputs.iter().all(|&input| self[input].columns.contains(column));
                columns_of(first).filter(is_in_all).collect()
            }
            Op::Group { keys, aggregates, .. } => {
                keys.iter().copied().chain(aggregates.iter().map(|aggregate| aggregate.column)).collect()
            }
            Op::Positions(positions) => positions.columns(),
            Op::Accumulate(accumulate) => {
                let mut columns = accumulate.grouping();
                columns.push(accumulate.count);
                columns.extend(accumulate.accumulators.iter().map(|accumulator| accumulator.column));
                columns
            }
        }
    }

    /// The nodes that `top` depends on, inputs first, and `top` last.
    pub fn below(&self, top: NodeId) -> Vec<NodeId> {
        let mut found = BTreeSet::new();
        let mut unvisited = vec![top];
        while let Some(id) = unvisited.pop() {
            if found.insert(id) {
                unvisited.extend(self[id].op.inputs());
            }
        }
        found.into_iter().collect()
    }

    /// How many times each node is an input, by its id.
    pub fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        for id in self.below(self.root) {
            for input in self[id].op.inputs() {
                readers[input] += 1;
            }
        }
        readers
    }

    pub fn reads_clock(&self) -> bool {
        self.below(self.root).into_iter().any(|id| self[id].op.reads_clock())
    }

    /// Gives each source the id that `id_of` has for it, if it has one.
    pub fn set_source_ids(&mut self, id_of: impl Fn(&Source) -> Option<u32>) {
        for node in &mut self.nodes {
            if let Op::Scan { source, .. } = &mut node.op {
                source.id = id_of(source).unwrap_or(source.id);
            }
        }
    }

    /// Each scan, with the columns that it reads.
    pub fn scans(&self) -> impl Iterator<Item = (&Source, &[(Col, String)])> {
        self.below(self.root).into_iter().filter_map(|id| match &self[id].op {
            Op::Scan { source, names } => Some((source, &names[..])),
            _ => None,
        })
    }
}

impl Index<NodeId> for Plan {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}
