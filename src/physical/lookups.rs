//! The searches that a refresh makes in sources and stores, each of which wants an index.

use crate::plan::{Col, Expr, Join, NodeId, Op, Plan};

/// Rows of a scan or a stored node are searched for by these values. An index on any one will serve.
#[derive(Debug, PartialEq)]
pub struct Lookup {
    pub node: NodeId,
    pub values: Vec<Expr>,
}

impl Plan {
    /// The equalities between the two sides of a join, each as its left value and its right value.
    pub fn equated<'a>(&self, join: &'a Join) -> Vec<(&'a Expr, &'a Expr)> {
        let of = |value: &Expr, side: NodeId| value.reads_only(&self[side].columns) && !value.columns().is_empty();
        let pairs = join.on.iter().filter_map(Expr::as_equality).flat_map(|(a, b)| [(a, b), (b, a)]);
        pairs.filter(|(a, b)| of(a, join.left) && of(b, join.right)).collect()
    }

    /// The conditions of a join that are such equalities.
    pub fn equalities(&self, join: &Join) -> Vec<Expr> {
        let equated = self.equated(join);
        let is_equated = |(a, b)| equated.contains(&(a, b)) || equated.contains(&(b, a));
        join.on.iter().filter(|it| it.as_equality().is_some_and(is_equated)).cloned().collect()
    }

    /// How many tables the SQL for a node's current rows reads.
    pub fn tables(&self, id: NodeId) -> usize {
        let op = &self[id].op;
        if op.is_stored() { 1 } else { op.inputs().into_iter().map(|input| self.tables(input)).sum::<usize>().max(1) }
    }

    /// The inputs whose unchanged rows the operator reads, each with the values that it finds them by.
    pub fn searches(&self, op: &Op) -> Vec<(NodeId, Vec<Expr>)> {
        let by_keys = |input: NodeId, keys: &[Col]| match self[input].op.partition() {
            Some(stored) if stored == keys => Vec::new(),
            _ => vec![(input, keys.iter().map(Expr::from).collect())],
        };
        match op {
            Op::Join(join) => {
                let (left, right) = self.equated(join).into_iter().map(|(a, b)| (a.clone(), b.clone())).unzip();
                vec![(join.left, left), (join.right, right)]
            }
            Op::Group { input, keys, .. } => by_keys(*input, keys),
            Op::TopK(top) => by_keys(top.input, &top.over.partition),
            Op::Filter { input, conditions } if op.reads_clock() => {
                let compared = conditions.iter().filter_map(Expr::as_clock_bound).map(|(value, _)| value.clone());
                vec![(*input, compared.collect())]
            }
            Op::Accumulate(tally) if tally.accumulators.iter().any(|it| it.merge.is_extreme()) => {
                by_keys(tally.input, &tally.keys)
            }
            _ => Vec::new(),
        }
    }

    pub fn lookups(&self) -> Vec<Lookup> {
        self.trace(self.below(self.root).into_iter().flat_map(|id| self.searches(&self[id].op)).collect())
    }

    /// Whether the right rows that match one left row can be found without a scan.
    pub fn is_searchable(&self, join: &Join) -> bool {
        let (_, values): (Vec<&Expr>, Vec<&Expr>) = self.equated(join).into_iter().unzip();
        let (mut open, mut searches) = (vec![join.right], Vec::new());
        while let Some(id) = open.pop() {
            let op = &self[id].op;
            searches.extend(self.searches(op).into_iter().filter(|_| matches!(op, Op::Join(_))));
            open.extend(op.inputs().into_iter().filter(|_| !op.is_stored()));
        }
        let first = self.trace(vec![(join.right, values.into_iter().cloned().collect())]);
        !first.is_empty() && first.iter().chain(&self.trace(searches)).all(|lookup| self.is_served(lookup))
    }

    /// Stores get the indexes that they need, on plain columns.
    pub fn is_served(&self, lookup: &Lookup) -> bool {
        lookup.values.iter().filter_map(Expr::as_column).any(|column| match &self[lookup.node].op {
            Op::Scan { source, names } => names.iter().any(|(it, name)| *it == column && source.indexed.contains(name)),
            _ => true,
        })
    }

    /// Follows searches down to the scans and stores that they end in.
    fn trace(&self, mut open: Vec<(NodeId, Vec<Expr>)>) -> Vec<Lookup> {
        let mut found = Vec::new();
        while let Some((node, mut values)) = open.pop() {
            values.retain(|value| value.reads_only(&self[node].columns) && !value.columns().is_empty());
            match &self[node].op {
                _ if values.is_empty() => {}
                op if op.is_stored() || matches!(op, Op::Scan { .. }) => {
                    let lookup = Lookup { node, values };
                    if !found.contains(&lookup) {
                        found.push(lookup);
                    }
                }
                Op::Map { input, computed } => {
                    // An index on a function of a function is not worth the size that this could reach.
                    let small = values.iter().map(|value| value.inline(computed));
                    open.push((*input, small.filter(|value| value.to_sql().as_str().len() < 1000).collect()));
                }
                op => open.extend(op.inputs().into_iter().map(|input| (input, values.clone()))),
            }
        }
        found.reverse();
        found
    }
}
