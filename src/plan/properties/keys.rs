//! Infers keys: the sets of columns that tell a node's rows apart.
//!
//! A scan has the unique keys of its table, and each operator derives its own keys from those of its inputs. For
//! example, `orders` has the key `(id)`, and so has `customers`. In their join on `orders.customer = customers.id` the
//! order decides the customer, so `(orders.id)` alone is a key.

use crate::plan::{Col, Expr, Join, JoinKind, NodeId, Op, Plan, Ranking, Source};
use std::collections::{BTreeSet, HashMap};

type Key = BTreeSet<Col>;

/// A node remembers only this many keys. Joins multiply keys, and one good key is all that is needed.
const MOST_KEYS: usize = 8;

impl Plan {
    /// The smallest key that is known.
    pub fn key(&self, top: NodeId) -> Option<Vec<Col>> {
        let mut known: HashMap<NodeId, Vec<Key>> = HashMap::new();
        for id in self.below(top) {
            let mut keys = self.keys_of(&self[id].op, &known);
            keys.retain(|key| key.iter().all(|column| self[id].columns.contains(column)));
            keys.sort_by(|first, second| (first.len(), first).cmp(&(second.len(), second)));
            keys.dedup();
            keys.truncate(MOST_KEYS);
            known.insert(id, keys);
        }
        let smallest = known[&top].first()?;
        Some(smallest.iter().copied().collect())
    }

    /// As [`Self::key`], but only if the key tells rows with NULLs apart too, which a unique index does not.
    pub fn strict_key(&self, top: NodeId) -> Option<Vec<Col>> {
        let key = self.key(top)?;
        let has_nullable_key = |id: NodeId| match &self[id].op {
            Op::Scan { source, .. } => source.keys.iter().flatten().any(|name| !source.not_null.contains(name)),
            _ => false,
        };
        let may_be_null = key.iter().any(|&column| !self.is_never_null(top, column));
        if may_be_null && self.below(top).into_iter().any(has_nullable_key) {
            return None;
        }
        Some(key)
    }

    /// Whether the node always has exactly one row.
    pub fn has_one_row(&self, id: NodeId) -> bool {
        match &self[id].op {
            Op::Unit => true,
            Op::Map { input, .. } => self.has_one_row(*input),
            Op::Group { keys, .. } => keys.is_empty(),
            Op::Join(Join { left, right, kind: JoinKind::Inner, on }) => {
                on.is_empty() && self.has_one_row(*left) && self.has_one_row(*right)
            }
            _ => false,
        }
    }

    /// `known` has the keys of the operator's inputs.
    fn keys_of(&self, op: &Op, known: &HashMap<NodeId, Vec<Key>>) -> Vec<Key> {
        match op {
            Op::Unit => vec![Key::new()],
            Op::Scan { source, names } => scan_keys(source, names),
            Op::Filter { input, .. } | Op::Arrange { input } => known[input].clone(),
            Op::AsOf(as_of) => known[&as_of.left].clone(),
            Op::Window(window) => known[&window.input].clone(),
            Op::TopK(top) => {
                let mut keys = known[&top.input].clone();
                if top.ranking == Ranking::RowNumber && top.count == 1 {
                    keys.push(top.over.partition.iter().copied().collect());
                }
                keys
            }
            Op::Map { input, computed } => map_keys(&known[input], computed),
            Op::Join(join) => self.join_keys(join, &known[&join.left], &known[&join.right]),
            Op::Group { keys, .. } => vec![keys.iter().copied().collect()],
            Op::Accumulate(accumulate) => vec![accumulate.grouping().into_iter().collect()],
            Op::Positions(positions) => vec![positions.keys.iter().copied().chain([positions.number]).collect()],
            Op::Loop(looped) if looped.distinct.is_some() && self.are_identical_if_equal(&looped.values) => {
                vec![looped.values.iter().copied().collect()]
            }
            Op::Loop(_) | Op::Feedback { .. } => Vec::new(),
            Op::Expand { .. } | Op::Union { .. } => Vec::new(),
        }
    }

    /// The second column of an [`Expr::not_distinct`].
    fn matched_with_nulls(&self, condition: &Expr) -> Option<Col> {
        let [Expr::Col(left), Expr::Col(right)] = *condition.arguments() else { return None };
        (*condition == Expr::not_distinct(left, right, self.type_of(left))).then_some(right)
    }

    /// A key of each side makes a key of the join, less the columns that the other side decides.
    fn join_keys(&self, join: &Join, left_keys: &[Key], right_keys: &[Key]) -> Vec<Key> {
        if !matches!(join.kind, JoinKind::Inner | JoinKind::Left) {
            return left_keys.to_vec();
        }
        let equated = self.equated(join);
        let decided_left: Key = equated.iter().filter_map(|(left, _)| left.as_column()).collect();
        let mut decided_right: Key = equated.iter().filter_map(|(_, right)| right.as_column()).collect();
        decided_right.extend(join.on.iter().filter_map(|condition| self.matched_with_nulls(condition)));
        let mut keys = Vec::new();
        for left in left_keys {
            for right in right_keys {
                keys.push(left | &(right - &decided_right));
                if join.kind == JoinKind::Inner {
                    keys.push(right | &(left - &decided_left));
                }
            }
        }
        if join.kind == JoinKind::Left {
            return keys;
        }

        // After an inner join, either column of an equality can stand for the other.
        let left_to_right: Vec<(Col, Col)> =
            equated.iter().filter_map(|(left, right)| left.as_column().zip(right.as_column())).collect();
        let right_to_left: Vec<(Col, Col)> = left_to_right.iter().map(|&(left, right)| (right, left)).collect();
        let spellings = |key: Key| [with_copies(&key, &left_to_right), with_copies(&key, &right_to_left), key];
        keys.into_iter().flat_map(spellings).collect()
    }
}

/// The table's keys of which the scan reads every column.
fn scan_keys(source: &Source, names: &[(Col, String)]) -> Vec<Key> {
    let column_named = |wanted: &String| names.iter().find(|(_, name)| name == wanted).map(|(column, _)| *column);
    source.keys.iter().filter_map(|key| key.iter().map(column_named).collect()).collect()
}

/// The input's keys that the map leaves alone, and its keys under the new numbers that the map gives their columns.
fn map_keys(input_keys: &[Key], computed: &[(Col, Expr)]) -> Vec<Key> {
    let copies: Vec<(Col, Col)> =
        computed.iter().filter_map(|(copy, value)| Some((value.as_column()?, *copy))).collect();
    let mut keys = Vec::new();
    for key in input_keys {
        if computed.iter().all(|(column, _)| !key.contains(column)) {
            keys.push(key.clone());
        }
        keys.push(with_copies(key, &copies));
    }
    keys
}

/// The key with each column replaced by its copy, if it has one.
fn with_copies(key: &Key, copies: &[(Col, Col)]) -> Key {
    key.iter().map(|column| *column.definition_in(copies).unwrap_or(column)).collect()
}
