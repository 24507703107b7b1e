//! The operators that all SQL is lowered to.

use super::{Accumulate, Aggregate, AsOf, Col, Expr, Loop, NodeId, Positions, TopK, Window};
use crate::sql::QualifiedName;
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// One row of no columns.
    Unit,
    /// The rows of a table. `names` gives the table's own name for each column.
    Scan {
        source: Source,
        names: Vec<(Col, String)>,
    },
    /// The rows that meet all the conditions.
    Filter {
        input: NodeId,
        conditions: Vec<Expr>,
    },
    /// Adds computed columns. A computed column replaces the input's column of the same number.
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
    AsOf(AsOf),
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
    Positions(Positions),
    Window(Window),
    TopK(TopK),
    Loop(Loop),
    /// The rows of the loop that has this `level`, as its own step reads them.
    Feedback {
        level: Col,
        columns: Vec<Col>,
    },
    /// Passes on its input's rows, and keeps them in a table.
    Arrange {
        input: NodeId,
    },
}

/// A table that a plan reads.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// The table's OID.
    pub id: u32,
    pub name: QualifiedName,
    /// The table's unique keys. They only choose how rows are found.
    pub keys: Vec<Vec<String>>,
    /// The `NOT NULL` columns. A plan that counts on one differs once the constraint is dropped, so its dynamic table
    /// is then rebuilt.
    pub not_null: Vec<String>,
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
    /// The left rows that have no match.
    Anti,
    /// Every left row, with a column that says whether it has a match.
    Mark(Col),
}

impl Op {
    pub fn inputs(&self) -> Vec<NodeId> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Feedback { .. } => Vec::new(),
            Self::Loop(looped) => vec![looped.base, looped.step],
            Self::Join(join) => vec![join.left, join.right],
            Self::AsOf(as_of) => vec![as_of.left, as_of.right],
            Self::Union { inputs } => inputs.clone(),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Expand { input, .. }
            | Self::Group { input, .. }
            | Self::Accumulate(Accumulate { input, .. })
            | Self::Positions(Positions { input, .. })
            | Self::Window(Window { input, .. })
            | Self::TopK(TopK { input, .. })
            | Self::Arrange { input } => vec![*input],
        }
    }

    pub(super) fn inputs_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Feedback { .. } => Vec::new(),
            Self::Loop(looped) => vec![&mut looped.base, &mut looped.step],
            Self::Join(join) => vec![&mut join.left, &mut join.right],
            Self::AsOf(as_of) => vec![&mut as_of.left, &mut as_of.right],
            Self::Union { inputs } => inputs.iter_mut().collect(),
            Self::Filter { input, .. }
            | Self::Map { input, .. }
            | Self::Expand { input, .. }
            | Self::Group { input, .. }
            | Self::Accumulate(Accumulate { input, .. })
            | Self::Positions(Positions { input, .. })
            | Self::Window(Window { input, .. })
            | Self::TopK(TopK { input, .. })
            | Self::Arrange { input } => vec![input],
        }
    }

    /// Replaces each input, from left to right.
    pub fn with_inputs(mut self, mut replacement: impl FnMut(NodeId) -> NodeId) -> Self {
        for input in self.inputs_mut() {
            *input = replacement(*input);
        }
        self
    }

    /// Divides the rows of a group, a window or a top-k by these columns too.
    pub fn with_keys(mut self, more: &[Col]) -> Self {
        let keys = match &mut self {
            Self::Group { keys, .. } => keys,
            Self::Window(Window { over, .. }) | Self::TopK(TopK { over, .. }) => &mut over.partition,
            _ => return self,
        };
        for key in more {
            if !keys.contains(key) {
                keys.push(*key);
            }
        }
        self
    }

    /// Replaces each expression of a filter, a map or an expansion.
    pub fn with_expressions(mut self, replacement: impl Fn(&Expr) -> Expr) -> Self {
        let expressions: Vec<&mut Expr> = match &mut self {
            Self::Filter { conditions, .. } => conditions.iter_mut().collect(),
            Self::Map { computed, .. } => computed.iter_mut().map(|(_, value)| value).collect(),
            Self::Expand { item, optional, .. } => optional.iter_mut().flatten().chain([item]).collect(),
            _ => Vec::new(),
        };
        for expression in expressions {
            *expression = replacement(expression);
        }
        self
    }

    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Unit | Self::Scan { .. } | Self::Union { .. } | Self::Arrange { .. } | Self::TopK(_) => Vec::new(),
            Self::AsOf(_) => Vec::new(),
            Self::Loop(_) | Self::Feedback { .. } => Vec::new(),
            Self::Filter { conditions, .. } | Self::Join(Join { on: conditions, .. }) => conditions.iter().collect(),
            Self::Map { computed, .. } => computed.iter().map(|(_, value)| value).collect(),
            Self::Expand { item, optional, .. } => optional.iter().flatten().chain([item]).collect(),
            Self::Group { aggregates, .. } => aggregates.iter().map(|aggregate| &aggregate.call).collect(),
            Self::Accumulate(Accumulate { accumulators, .. }) => {
                accumulators.iter().map(|accumulator| &accumulator.call).collect()
            }
            Self::Positions(_) => Vec::new(),
            Self::Window(window) => window.expressions(),
        }
    }

    /// The columns that a map computes. Any other operator has none.
    pub fn computed(&self) -> &[(Col, Expr)] {
        match self {
            Self::Map { computed, .. } => computed,
            _ => &[],
        }
    }

    /// The columns that the operator itself looks at, as opposed to those that it passes on.
    pub fn reads(&self) -> BTreeSet<Col> {
        let mut read: BTreeSet<Col> = self.expressions().into_iter().flat_map(Expr::columns).collect();
        match self {
            Self::Group { keys, .. } => read.extend(keys),
            Self::Accumulate(accumulate) => read.extend(accumulate.grouping()),
            Self::Positions(positions) => {
                read.extend(positions.keys.iter().chain([&positions.value, &positions.count]))
            }
            Self::Window(window) => {
                read.extend(window.over.columns());
                read.extend(window.ties.iter().map(|key| key.column));
            }
            Self::TopK(top) => read.extend(top.over.columns()),
            Self::AsOf(as_of) => read.extend(as_of.columns_read()),
            Self::Loop(looped) => read.extend(looped.input_columns()),
            _ => {}
        }
        read
    }

    pub fn reads_clock(&self) -> bool {
        self.expressions().into_iter().any(Expr::reads_clock)
    }

    /// Whether the operator keeps its output in a state table. A feedback has that of its loop.
    pub fn is_stored(&self) -> bool {
        matches!(
            self,
            Self::Group { .. }
                | Self::Accumulate(_)
                | Self::Positions(_)
                | Self::Window(_)
                | Self::TopK(_)
                | Self::Loop(_)
                | Self::Feedback { .. }
                | Self::Arrange { .. }
        )
    }

    /// The columns that divide a keyed operator's rows into parts that do not affect each other.
    pub fn partition(&self) -> Option<&[Col]> {
        match self {
            Self::Group { keys, .. } | Self::Accumulate(Accumulate { keys, .. }) => Some(keys),
            Self::Positions(positions) => Some(&positions.keys),
            Self::Window(Window { over, .. }) | Self::TopK(TopK { over, .. }) => Some(&over.partition),
            _ => None,
        }
    }
}
