//! Walks a plan from its sources to its result.
//!
//! A change stays a piece of SQL for as long as it has one reader, so a chain of filters and joins is
//! one statement. It is computed into rows where it is read twice, and at each stored operator. A node
//! with no change costs no SQL at all.

use super::operators::linear::{self, weighted};
use super::operators::{accumulate, clock, group, join, outer, top_k, window};
use super::{Edit, Rows, Runtime};
use crate::error::Result;
use crate::physical::Program;
use crate::plan::{Col, JoinKind, NodeId, Op};
use crate::sql::{Sql, sql};
use std::collections::HashMap;

#[derive(Clone)]
enum Change {
    None,
    Query(Sql),
    Rows(Rows),
}

pub struct Engine<'a> {
    pub program: &'a Program,
    pub runtime: &'a mut dyn Runtime,
    changes: HashMap<NodeId, Change>,
    /// Counts intermediate results that need a name of their own.
    pub searches: usize,
}

/// Brings every store, and the table, up to date with the pending changes.
pub fn refresh(program: &Program, runtime: &mut dyn Runtime) -> Result<()> {
    let mut engine = Engine { program, runtime, changes: HashMap::new(), searches: 0 };
    let (plan, readers) = (&program.plan, program.plan.readers());
    for id in plan.below(plan.root) {
        let change = engine.derive(id)?;
        engine.changes.insert(id, change);
        if readers[id] > 1 {
            engine.rows(id)?;
        }
    }
    if let Some(table) = &program.result
        && let Some(change) = engine.delta(plan.root)
        && let Some(change) = engine.query("result".into(), &change)?.unless_empty()
    {
        engine.runtime.write(None, table, Edit::Apply { change: &change, old: None })?;
    }
    Ok(())
}

impl Engine<'_> {
    fn derive(&mut self, id: NodeId) -> Result<Change> {
        let query = |query: Option<Sql>| query.map_or(Change::None, Change::Query);
        let rows = |rows: Option<Rows>| rows.and_then(Rows::unless_empty).map_or(Change::None, Change::Rows);
        Ok(match &self.program.plan[id].op {
            Op::Unit => Change::None,
            Op::Scan { source, names } => rows(Some(self.runtime.pending(format!("delta_{id}"), source, names)?)),
            op @ (Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. }) if op.reads_clock() => {
                rows(clock::delta(self, id, *input)?)
            }
            Op::Filter { input, .. } | Op::Map { input, .. } | Op::Expand { input, .. } => {
                query(linear::delta(self, id, *input))
            }
            Op::Union { inputs } => query(linear::delta_of_union(self, id, inputs)),
            Op::Join(it) => {
                let terms =
                    if it.kind == JoinKind::Inner { join::delta(self, id, it)? } else { outer::delta(self, id, it)? };
                match terms {
                    // Where both sides changed, many rows cancel, and would multiply at each join above.
                    Some(terms) if self.delta(it.left).is_some() && self.delta(it.right).is_some() => {
                        rows(Some(self.net(format!("delta_{id}"), &self.program.plan[id].columns, &terms)?))
                    }
                    terms => query(terms),
                }
            }
            Op::Window(it) => rows(window::refresh(self, id, it)?),
            Op::TopK(it) => rows(top_k::refresh(self, id, it)?),
            Op::Group { input, keys, aggregates } => rows(group::refresh(self, id, *input, keys, aggregates)?),
            Op::Accumulate(it) => rows(accumulate::refresh(self, id, it)?),
            Op::Arrange { input } => match self.rows(*input)? {
                Some(change) => rows(self.write(id, Edit::Apply { change: &change, old: None })?),
                None => Change::None,
            },
        })
    }

    /// A query for the node's change: its columns, then `w`.
    pub fn delta(&self, id: NodeId) -> Option<Sql> {
        match &self.changes[&id] {
            Change::None => None,
            Change::Query(query) => Some(query.clone()),
            Change::Rows(rows) => Some(sql!(
                "SELECT {list} FROM {rows}",
                list = weighted(&self.program.plan[id].columns, sql!("w")),
                rows
            )),
        }
    }

    /// As [`Self::delta`], for a change that will be read more than once.
    pub fn settled(&mut self, id: NodeId) -> Result<Option<Sql>> {
        self.rows(id)?;
        Ok(self.delta(id))
    }

    pub fn rows(&mut self, id: NodeId) -> Result<Option<Rows>> {
        let rows = match &self.changes[&id] {
            Change::None => None,
            Change::Rows(rows) => Some(rows.clone()),
            Change::Query(query) => self.runtime.query(format!("delta_{id}"), query)?.unless_empty(),
        };
        self.changes.insert(id, rows.clone().map_or(Change::None, Change::Rows));
        Ok(rows)
    }

    pub fn query(&mut self, name: String, sql: &Sql) -> Result<Rows> {
        self.runtime.query(name, sql)
    }

    /// The weighted rows of a query, without those that cancel.
    pub fn net(&mut self, name: String, columns: &[Col], sql: &Sql) -> Result<Rows> {
        let gross = self.query(format!("gross_{name}"), sql)?;
        self.runtime.consolidate(name, columns, &gross)
    }

    /// The node's stored rows that have these keys.
    pub fn fetch(&mut self, id: NodeId, keys: &Rows) -> Result<Rows> {
        self.runtime.fetch(format!("old_{id}"), &self.program.stores[&id], Some(keys))
    }

    /// Writes to the node's store, and gives the change unless nothing reads it.
    pub fn write(&mut self, id: NodeId, edit: Edit<&Rows>) -> Result<Option<Rows>> {
        let is_read = id != self.program.plan.root || self.program.result.is_some();
        self.runtime.write(is_read.then(|| format!("delta_{id}")), &self.program.stores[&id], edit)
    }
}
