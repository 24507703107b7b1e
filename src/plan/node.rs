//! A plan is a graph of operators. An input always has a lower id than the nodes that read it.

use super::{Accumulator, Aggregate, Col, Expr, Over, TopK, Window};
use crate::sql::{QualifiedName, Type};
use std::collections::BTreeSet;
use std::ops::Index;

pub type NodeId = usize;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(super) nodes: Vec<Node>,
    pub(super) types: Vec<Type>,
    /// Nodes with several readers, which a rewrite must not copy.
    pub(super) shared: BTreeSet<NodeId>,
    pub root: NodeId,
    /// The root's columns in the order of the query's.
    pub outputs: Vec<Col>,
    /// The names of the scans' columns that are taken to hold NULLs, whatever their sources declare now.
    pub nullable: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub op: Op,
    /// What its readers see: some or all of the columns that the operator has.
    pub columns: Vec<Col>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub id: u32,
    pub name: QualifiedName,
    /// Its unique keys, and the first column of each index. They only choose how rows are found.
    pub keys: Vec<Vec<String>>,
    pub indexed: Vec<String>,
    /// A plan may count on these. It then differs once a constraint is dropped, so its table is rebuilt.
    pub not_null: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// One row of no columns.
    Unit,
    Scan {
        source: Source,
        names: Vec<(Col, String)>,
    },
    Filter {
        input: NodeId,
        conditions: Vec<Expr>,
    },
    /// Adds columns. One that the input has too is replaced.
    Map {
        input: NodeId,
        computed: Vec<(Col, Expr)>,
    },
    /// Joins each row to the rows of an item of `FROM` that reads no table, such as a function call.
    Expand {
        input: NodeId,
        item: Expr,
        added: Vec<Col>,
        /// The conditions of `LEFT JOIN`, if rows without a match are kept.
        optional: Option<Vec<Expr>>,
    },
    Join(Join),
    /// `UNION ALL`. Every input has the node's columns.
    Union {
        inputs: Vec<NodeId>,
    },
    /// `GROUP BY`. Without keys it has exactly one row.
    Group {
        input: NodeId,
        keys: Vec<Col>,
        aggregates: Vec<Aggregate>,
    },
    Accumulate(Accumulate),
    Window(Window),
    TopK(TopK),
    /// Keeps its input's rows in a table.
    Arrange {
        input: NodeId,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub left: NodeId,
    pub right: NodeId,
    pub kind: JoinKind,
    pub on: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    /// The left rows that have a match.
    Semi,
    /// Those that have none.
    Anti,
    /// Every left row, with whether it has a match.
    Mark(Col),
}

/// Running values for each combination of keys and variants that has any rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulate {
    pub input: NodeId,
    pub keys: Vec<Col>,
    /// Split a group where its rows cannot be mixed and later taken apart again.
    pub subgroup_keys: Vec<Col>,
    pub count: Col,
    pub accumulators: Vec<Accumulator>,
}

impl Accumulate {
    pub fn grouping(&self) -> Vec<Col> {
        [&self.keys[..], &self.subgroup_keys].concat()
    }
}

impl Op {
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Unit | Self::Scan { .. } => Vec::new(),
            Self::Join(join) => vec![join.left, join.right],
            Self::Union { inputs } => inputs.clone(),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Expand { input, .. }
            | Self::Group { input, .. }
            | Self::Accumulate(Accumulate { input, .. })
            | Self::Window(Window { input, .. })
            | Self::TopK(TopK { input, .. })
            | Self::Arrange { input } => vec![*input],
        }
    }

    pub fn with_inputs(mut self, mut new: impl FnMut(NodeId) -> NodeId) -> Self {
        match &mut self {
            Self::Unit | Self::Scan { .. } => {}
            Self::Join(join) => (join.left, join.right) = (new(join.left), new(join.right)),
            Self::Union { inputs } => inputs.iter_mut().for_each(|input| *input = new(*input)),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Expand { input, .. }
            | Self::Group { input, .. }
            | Self::Accumulate(Accumulate { input, .. })
            | Self::Window(Window { input, .. })
            | Self::TopK(TopK { input, .. })
            | Self::Arrange { input } => *input = new(*input),
        }
        self
    }

    /// Divides a keyed operator's rows by these columns too.
    pub fn with_keys(mut self, more: &[Col]) -> Self {
        if let Self::Group { keys, .. }
        | Self::Window(Window { over: Over { partition: keys, .. }, .. })
        | Self::TopK(TopK { over: Over { partition: keys, .. }, .. }) = &mut self
        {
            for key in more {
                if !keys.contains(key) {
                    keys.push(*key);
                }
            }
        }
        self
    }

    /// Changes the expressions of an operator that treats each row on its own.
    pub fn with_expressions(mut self, new: impl Fn(&Expr) -> Expr) -> Self {
        let expressions: Vec<&mut Expr> = match &mut self {
            Self::Filter { conditions, .. } => conditions.iter_mut().collect(),
            Self::Map { computed, .. } => computed.iter_mut().map(|(_, value)| value).collect(),
            Self::Expand { item, optional, .. } => optional.iter_mut().flatten().chain([item]).collect(),
            _ => Vec::new(),
        };
        expressions.into_iter().for_each(|it| *it = new(it));
        self
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Union { .. } | Self::Arrange { .. } | Self::TopK(_) => Vec::new(),
            Self::Filter { conditions, .. } | Self::Join(Join { on: conditions, .. }) => conditions.iter().collect(),
            Self::Map { computed, .. } => computed.iter().map(|(_, value)| value).collect(),
            Self::Expand { item, optional, .. } => optional.iter().flatten().chain([item]).collect(),
            Self::Group { aggregates, .. } => aggregates.iter().map(|it| &it.call).collect(),
            Self::Accumulate(tally) => tally.accumulators.iter().map(|it| &it.call).collect(),
            Self::Window(window) => window.calls.iter().map(|it| &it.call).chain([&window.frame]).collect(),
        }
    }

    /// The columns that the operator itself looks at, as opposed to those that it passes on.
    pub fn reads(&self) -> BTreeSet<Col> {
        let keys = match self {
            Self::Group { keys, .. } => keys.clone(),
            Self::Accumulate(tally) => tally.grouping(),
            Self::Window(window) => {
                window.over.columns().into_iter().chain(window.ties.iter().map(|key| key.column)).collect()
            }
            Self::TopK(top) => top.over.columns(),
            _ => Vec::new(),
        };
        self.expressions().into_iter().flat_map(Expr::columns).chain(keys).collect()
    }

    pub fn reads_clock(&self) -> bool {
        self.expressions().into_iter().any(Expr::reads_clock)
    }

    /// Whether the operator keeps its output in a table.
    pub fn is_stored(&self) -> bool {
        matches!(
            self,
            Self::Group { .. } | Self::Accumulate(_) | Self::Window(_) | Self::TopK(_) | Self::Arrange { .. }
        )
    }

    /// The columns that divide a keyed operator's rows into parts that do not affect each other.
    pub fn partition(&self) -> Option<&[Col]> {
        match self {
            Self::Group { keys, .. } | Self::Accumulate(Accumulate { keys, .. }) => Some(keys),
            Self::Window(Window { over, .. }) | Self::TopK(TopK { over, .. }) => Some(&over.partition),
            _ => None,
        }
    }
}

impl Plan {
    pub fn column(&mut self, of: Type) -> Col {
        self.types.push(of);
        Col(self.types.len())
    }

    /// How many nodes have been added.
    pub fn size(&self) -> usize {
        self.nodes.len()
    }

    pub fn type_of(&self, column: Col) -> &Type {
        &self.types[column.0 - 1]
    }

    /// Every column that the operator has.
    pub fn available(&self, op: &Op) -> Vec<Col> {
        let of = |input: &NodeId| self[*input].columns.clone();
        match op {
            Op::Unit => Vec::new(),
            Op::Scan { names, .. } => names.iter().map(|(column, _)| *column).collect(),
            Op::Filter { input, .. } | Op::Arrange { input } | Op::TopK(TopK { input, .. }) => of(input),
            Op::Window(window) => {
                of(&window.input).into_iter().chain(window.calls.iter().map(|it| it.column)).collect()
            }
            Op::Map { input, computed } => {
                let added: Vec<Col> = computed.iter().map(|(column, _)| *column).collect();
                of(input).into_iter().filter(|column| !added.contains(column)).chain(added.clone()).collect()
            }
            Op::Expand { input, added, .. } => [of(input), added.clone()].concat(),
            Op::Join(join) => match join.kind {
                JoinKind::Inner | JoinKind::Left => [of(&join.left), of(&join.right)].concat(),
                JoinKind::Semi | JoinKind::Anti => of(&join.left),
                JoinKind::Mark(mark) => [of(&join.left), vec![mark]].concat(),
            },
            Op::Union { inputs } => {
                let common = |column: &Col| inputs.iter().all(|&input| self[input].columns.contains(column));
                inputs.iter().take(1).flat_map(of).filter(common).collect()
            }
            Op::Group { keys, aggregates, .. } => {
                keys.iter().copied().chain(aggregates.iter().map(|it| it.column)).collect()
            }
            Op::Accumulate(tally) => {
                let accumulators = tally.accumulators.iter().map(|it| it.column);
                tally.grouping().into_iter().chain([tally.count]).chain(accumulators).collect()
            }
        }
    }

    /// The nodes that `top` depends on, inputs first, and `top` last.
    pub fn below(&self, top: NodeId) -> Vec<NodeId> {
        let (mut found, mut open) = (BTreeSet::new(), vec![top]);
        while let Some(id) = open.pop() {
            if found.insert(id) {
                open.extend(self[id].op.inputs());
            }
        }
        found.into_iter().collect()
    }

    /// How many times each node is an input.
    pub fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        for input in self.below(self.root).into_iter().flat_map(|id| self[id].op.inputs()) {
            readers[input] += 1;
        }
        readers
    }

    pub fn reads_clock(&self) -> bool {
        self.below(self.root).into_iter().any(|id| self[id].op.reads_clock())
    }

    /// Whether the node's rows come from no table.
    pub fn is_generated(&self, id: NodeId) -> bool {
        self.below(id).into_iter().all(|id| !matches!(self[id].op, Op::Scan { .. }))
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
