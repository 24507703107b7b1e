//! Relates the figures of a plan's operators to each other.
//!
//! An operator is *merged* if PostgreSQL computed its rows within a statement of its reader. Nobody saw those rows, and
//! their time cannot be told from the reader's. But reads are counted for each table, so those can often be told apart.
//! If one statement joins new sales to `shops` and then to `items`, what it read of `shops` is the first join's.

use super::figures::{Figures, FiguresByStep};
use super::reads::Holder;
use super::step::Work;
use crate::physical::{Method, Program};
use crate::plan::{NodeId, Op};
use std::collections::BTreeSet;

pub fn relate(program: &Program, steps: &mut FiguresByStep) {
    let mut operators = Operators { program, figures: Vec::new() };
    for id in 0..=program.plan.root {
        operators.figures.push(steps.remove(&Work::Operator(id)).unwrap_or_default());
    }
    // The table is then the root's state table, so the root's rows were only counted as they were written.
    if program.separate_result.is_none()
        && let Some(write) = steps.get(&Work::Write)
    {
        operators.figures[program.plan.root].rows_out = write.rows_in;
    }
    operators.pass_counts_on();
    for (id, _) in program.operators() {
        operators.share_out_reads(id);
        operators.attach_inputs(id);
    }
    steps.extend((0..).map(Work::Operator).zip(operators.figures));
}

struct Operators<'a> {
    program: &'a Program,
    /// By the nodes' numbers.
    figures: Vec<Figures>,
}

impl Operators<'_> {
    fn op(&self, id: NodeId) -> &Op {
        &self.program.plan[id].op
    }

    /// The input of a map, which gives one row for each that it gets.
    fn input_of_map(&self, id: NodeId) -> Option<NodeId> {
        match (self.op(id), &self.program[id].method) {
            (Op::Map { .. }, &Method::RowByRow { input }) => Some(input),
            _ => None,
        }
    }

    fn pass_counts_on(&mut self) {
        for id in (0..self.figures.len()).rev() {
            if let Some(input) = self.input_of_map(id) {
                self.figures[input].rows_out = self.figures[input].rows_out.or(self.figures[id].rows_out);
            }
        }
        for id in 0..self.figures.len() {
            let inputs = self.op(id).inputs();
            if !inputs.is_empty() {
                self.figures[id].rows_in = inputs.iter().map(|&input| self.figures[input].rows_out).sum();
            }
            if self.input_of_map(id).is_some() {
                self.figures[id].rows_out = self.figures[id].rows_out.or(self.figures[id].rows_in);
            }
        }
    }

    /// Makes the operator the parent of its inputs. It takes over the time of those that only wrote a part of its SQL.
    fn attach_inputs(&mut self, id: NodeId) {
        for input in self.op(id).inputs() {
            let figures = &mut self.figures[input];
            figures.parent.get_or_insert(Work::Operator(id));
            let is_only_sql = !figures.is_computed && !figures.has_run_statement;
            if is_only_sql && let Some(time) = figures.duration.take() {
                self.figures[id].add_time(time);
            }
        }
    }

    /// Gives each merged operator below this one the reads of the tables that no other can have made.
    fn share_out_reads(&mut self, id: NodeId) {
        if self.figures[id].reads.is_empty() {
            return;
        }
        let merged = self.reach(self.op(id).inputs(), |node| !self.figures[node].is_computed);
        let merged: Vec<NodeId> = merged.into_iter().filter(|&node| !self.figures[node].is_computed).collect();
        if merged.is_empty() {
            return;
        }
        let mut readers: Vec<_> = merged.into_iter().map(|node| (node, self.may_read(node))).collect();
        readers.push((id, self.may_read(id)));
        for (holder, rows) in std::mem::take(&mut self.figures[id].reads) {
            let mut candidates: Vec<NodeId> =
                readers.iter().filter(|(_, holders)| holders.contains(&holder)).map(|(node, _)| *node).collect();
            // A scan is merged only where all rows are computed, and then nothing else reads its table.
            let is_scan = |&node: &NodeId| matches!(self.op(node), Op::Scan { .. });
            if candidates.iter().any(is_scan) {
                candidates.retain(is_scan);
            }
            if let [only] = candidates[..] {
                self.figures[only].add_reads([(holder, rows)]);
            } else {
                candidates.iter().for_each(|&node| self.figures[node].shares_reads = true);
                self.figures[id].add_reads([(holder, rows)]);
            }
        }
    }

    /// The tables that the operator's own SQL may read.
    fn may_read(&self, id: NodeId) -> BTreeSet<Holder> {
        let searched = match self.op(id) {
            Op::Scan { .. } => vec![id],
            // A side that is merged has changed, and is not the one that is searched.
            Op::Join(join) => {
                [join.left, join.right].into_iter().filter(|&side| self.figures[side].is_computed).collect()
            }
            _ => self.program[id].method.searches().iter().map(|search| search.node).collect(),
        };
        let mut holders = BTreeSet::new();
        for node in self.reach(searched, |node| !self.op(node).is_stored()) {
            holders.insert(Holder::Node(node));
            if let Op::Scan { source, .. } = self.op(node) {
                holders.insert(Holder::Source(source.id));
            }
        }
        holders
    }

    /// These nodes, and all that are reached from them through the inputs of the nodes that are `passed`.
    fn reach(&self, mut unvisited: Vec<NodeId>, is_passed: impl Fn(NodeId) -> bool) -> BTreeSet<NodeId> {
        let mut found = BTreeSet::new();
        while let Some(node) = unvisited.pop() {
            if found.insert(node) && is_passed(node) {
                unvisited.extend(self.op(node).inputs());
            }
        }
        found
    }
}
