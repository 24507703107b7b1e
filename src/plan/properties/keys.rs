//! Inference of the sets of columns that tell a node's rows apart.

use crate::plan::{Col, Join, JoinKind, NodeId, Op, Plan, Ranking};
use std::collections::{BTreeSet, HashMap};

type Key = BTreeSet<Col>;

/// Joins multiply keys, and one good one is all that is needed.
const MOST_KEYS: usize = 8;

impl Plan {
    /// The smallest key that is known.
    pub fn key(&self, top: NodeId) -> Option<Vec<Col>> {
        let mut known: HashMap<NodeId, Vec<Key>> = HashMap::new();
        for id in self.below(top) {
            let mut keys = self.keys_of(&self[id].op, &known);
            keys.retain(|key| key.iter().all(|column| self[id].columns.contains(column)));
            keys.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
            keys.dedup();
            keys.truncate(MOST_KEYS);
            known.insert(id, keys);
        }
        Some(known[&top].first()?.iter().copied().collect())
    }

    /// As [`Self::key`], if it tells rows with NULLs apart too, which a unique index does not.
    pub fn strict_key(&self, top: NodeId) -> Option<Vec<Col>> {
        let key = self.key(top)?;
        let has_strict_keys = |id: NodeId| match &self[id].op {
            Op::Scan { source, .. } => source.keys.iter().flatten().all(|name| source.not_null.contains(name)),
            _ => true,
        };
        let is_strict = key.iter().all(|&column| self.is_never_null(top, column))
            || self.below(top).into_iter().all(has_strict_keys);
        is_strict.then_some(key)
    }

    fn keys_of(&self, op: &Op, known: &HashMap<NodeId, Vec<Key>>) -> Vec<Key> {
        match op {
            Op::Unit => vec![Key::new()],
            Op::Scan { source, names } => {
                let column = |name: &String| names.iter().find(|(_, it)| it == name).map(|(column, _)| *column);
                source.keys.iter().filter_map(|key| key.iter().map(column).collect()).collect()
            }
            Op::Filter { input, .. } | Op::Arrange { input } => known[input].clone(),
            Op::Window(window) => known[&window.input].clone(),
            Op::TopK(top) => {
                let is_single = top.ranking == Ranking::RowNumber && top.count == 1;
                known[&top.input]
                    .iter()
                    .cloned()
                    .chain(is_single.then(|| top.over.partition.iter().copied().collect()))
                    .collect()
            }
            Op::Map { input, computed } => {
                let copies: Vec<_> = computed.iter().filter_map(|(to, from)| Some((from.as_column()?, *to))).collect();
                let kept = known[input].iter().filter(|key| computed.iter().all(|(to, _)| !key.contains(to)));
                kept.cloned().chain(known[input].iter().map(|key| substituted(key, &copies))).collect()
            }
            Op::Join(join) => self.join_keys(join, &known[&join.left], &known[&join.right]),
            Op::Group { keys, .. } => vec![keys.iter().copied().collect()],
            Op::Accumulate(tally) => vec![tally.grouping().into_iter().collect()],
            Op::Expand { .. } | Op::Union { .. } => Vec::new(),
        }
    }

    /// A key of each side makes a key of the join, less the columns that the other side decides.
    fn join_keys(&self, join: &Join, left: &[Key], right: &[Key]) -> Vec<Key> {
        let equal = self.equated(join);
        let pairs: Vec<_> = equal.iter().filter_map(|(a, b)| Some((a.as_column()?, b.as_column()?))).collect();
        let reversed: Vec<_> = pairs.iter().map(|&(a, b)| (b, a)).collect();
        let decided_left: Key = equal.iter().filter_map(|(a, _)| a.as_column()).collect();
        let decided_right: Key = equal.iter().filter_map(|(_, b)| b.as_column()).collect();
        let both = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
        match join.kind {
            JoinKind::Inner => both
                .flat_map(|(a, b)| [a | &(b - &decided_right), b | &(a - &decided_left)])
                .flat_map(|key| [substituted(&key, &pairs), substituted(&key, &reversed), key])
                .collect(),
            JoinKind::Left => both.map(|(a, b)| a | &(b - &decided_right)).collect(),
            _ => left.to_vec(),
        }
    }
}

fn substituted(key: &Key, copies: &[(Col, Col)]) -> Key {
    key.iter().map(|column| copies.iter().find(|(from, _)| from == column).map_or(*column, |(_, to)| *to)).collect()
}
