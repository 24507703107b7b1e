//! Walks down from the root, and replaces each part that the shards can compute by a scan of its copy.
//!
//! | The plan has | The shards keep | The hub then |
//! |---|---|---|
//! | a spread node | its rows | |
//! | a group above one | partial totals | adds those up |
//! | a top-k above one | their own first rows | takes the first of those |

use super::early_totals::EarlyTotals;
use super::local_rows;
use super::shards::Shards;
use super::spread::{Spread, Spreads};
use crate::plan::rewrite::{prune, rebuild};
use crate::plan::{Col, Expr, Node, NodeId, Op, Plan, TopK};
use crate::sql::{Type, sql};
use std::collections::{BTreeSet, HashMap};

#[derive(Default)]
pub struct Split {
    /// In the order of their numbers.
    pub fragments: Vec<Fragment>,
    /// The ids of the sources whose rows must be within their partitions' bounds, because a join counts on that.
    pub bounded_sources: BTreeSet<u32>,
}

pub struct Fragment {
    /// A node that the plan's root no longer depends on. It holds only until the plan is rewritten again.
    pub root: NodeId,
    pub servers: BTreeSet<String>,
    /// The copy's first column, which tells the shard that a row came from. The root's columns follow it.
    pub origin: Col,
}

/// Leaves in `plan` what the hub does.
pub fn split(plan: &mut Plan, shards: &dyn Shards) -> Split {
    let mut spreads = Spreads::new(shards);
    rebuild(plan, |plan, id| divide_filter(plan, &mut spreads, id));
    prune(plan);

    let mut cutter = Cutter { spreads: Spreads::new(shards), placed: HashMap::new(), split: Split::default() };
    plan.root = cutter.place(plan, plan.root);
    // This finds the nodes that have several readers now.
    rebuild(plan, |_, _| None);
    cutter.split
}

/// Puts the conditions that the shards can test below those that they cannot.
fn divide_filter(plan: &mut Plan, spreads: &mut Spreads, id: NodeId) -> Option<NodeId> {
    let Op::Filter { input, conditions } = plan[id].op.clone() else { return None };
    spreads.on_shards(plan, input)?;
    let (early, late): (Vec<Expr>, Vec<Expr>) =
        conditions.into_iter().partition(|condition| spreads.can_compute(plan, condition));
    if early.is_empty() || late.is_empty() {
        return None;
    }
    let input = plan.add(Op::Filter { input, conditions: early });
    Some(plan.add(Op::Filter { input, conditions: late }))
}

struct Cutter<'a> {
    spreads: Spreads<'a>,
    /// The hub's node for each node of the whole plan.
    placed: HashMap<NodeId, NodeId>,
    split: Split,
}

impl Cutter<'_> {
    /// The hub's node with the same rows and columns.
    fn place(&mut self, plan: &mut Plan, id: NodeId) -> NodeId {
        if let Some(&placed) = self.placed.get(&id) {
            return placed;
        }
        let Node { op, columns } = plan[id].clone();
        let placed = if let Some(spread) = self.spreads.on_shards(plan, id) {
            self.cut(plan, id, spread)
        } else if let Some(group) = self.place_group(plan, id) {
            group
        } else if let Some(top) = self.place_top(plan, &op) {
            top
        } else {
            let op = op.with_inputs(|input| self.place(plan, input));
            plan.push(Node { op, columns: columns.clone() })
        };
        let placed = plan.keep(placed, columns);
        self.placed.insert(id, placed);
        placed
    }

    fn place_group(&mut self, plan: &mut Plan, id: NodeId) -> Option<NodeId> {
        let early = EarlyTotals::find(plan, &mut self.spreads, id)?;
        let spread = self.spreads.on_shards(plan, early.rows)?;
        let totals = self.cut(plan, early.partial, spread);
        Some(early.finish(plan, totals, |plan, input| self.place(plan, input)))
    }

    fn place_top(&mut self, plan: &mut Plan, op: &Op) -> Option<NodeId> {
        let Op::TopK(top) = op else { return None };
        for key in &top.over.order {
            let comparison = Expr::new(sql!("($1 {operator} $1)", operator = key.operator), [key.column]);
            if !self.spreads.can_compute(plan, &comparison) {
                return None;
            }
        }
        let input = self.place_first_rows(plan, top, top.input)?;
        Some(plan.add(Op::TopK(TopK { input, ..top.clone() })))
    }

    /// The hub's node for `id`, with only the rows that are first on their own shard. A map that the order does not
    /// depend on may stand between the top-k and the shards.
    fn place_first_rows(&mut self, plan: &mut Plan, top: &TopK, id: NodeId) -> Option<NodeId> {
        if let Some(spread) = self.spreads.on_shards(plan, id) {
            let first_rows = plan.add(Op::TopK(TopK { input: id, ..top.clone() }));
            return Some(self.cut(plan, first_rows, spread));
        }
        let Node { op: Op::Map { input, computed }, columns } = plan[id].clone() else { return None };
        if top.over.columns().iter().any(|column| column.definition_in(&computed).is_some()) {
            return None;
        }
        let input = self.place_first_rows(plan, top, input)?;
        Some(plan.push(Node { op: Op::Map { input, computed }, columns }))
    }

    /// Makes the node a fragment. Gives a node with its rows from all shards, and from the hub's own partitions.
    fn cut(&mut self, plan: &mut Plan, mut root: NodeId, spread: Spread) -> NodeId {
        if plan[root].columns.is_empty() {
            // A row of no columns could not be told from a row of one NULL when it crosses as text.
            plan.compute(&mut root, Expr::boolean(true), &Type::boolean());
        }
        let source = self.spreads.shards.copy(self.split.fragments.len());
        let names = plan[root].columns.iter().map(|&column| (column, column.to_string())).collect();
        let copy = plan.add(Op::Scan { source, names });
        self.split.fragments.push(Fragment { root, servers: spread.servers, origin: plan.column(Type::integer()) });
        self.split.bounded_sources.extend(spread.bounded_sources);
        match local_rows::add(plan, self.spreads.shards, root) {
            Some(local) => plan.add(Op::Union { inputs: vec![local, copy] }),
            None => copy,
        }
    }
}
